import pytest

from exfilwatch.sensor.formats.logs.lines import MAX_LINE, OVERLONG, LineCutter


@pytest.mark.parametrize("size", [70_001, MAX_LINE, MAX_LINE + 1, 3 * MAX_LINE, 20 * MAX_LINE])
def test_the_limit_on_a_line_is_the_same_for_chunks_of_any_size(size):
    lengths = [MAX_LINE + 1, 0, MAX_LINE, 5, MAX_LINE + 1, 2 * MAX_LINE, MAX_LINE, 0, 1, MAX_LINE + 1]
    lines = [b"x" * length for length in lengths]
    data = b"\n".join(lines)
    cutter = LineCutter()
    cut = b"".join(cutter.cut(data[at : at + size]) for at in range(0, len(data), size)) + cutter.finish()
    assert cut.split(b"\n")[:-1] == [line if len(line) <= MAX_LINE else OVERLONG for line in lines]
