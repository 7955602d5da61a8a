import pytest
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.sensor import names
from exfilwatch.sensor.formats.logs.meanings.name_text import list_to_wire

PIECES = ["a", "B", ".", "\\", "\\.", "\\046", "\\255", "\\25", "7", "x" * 31, "y" * 63 + "."]


@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=9).map("".join), max_size=20))
def test_agrees_with_dnspython(texts):
    texts = [text for text in texts if not any(f"\\{n}" in text for n in ("257", "7"))]  # past 255
    wire, offsets, valid = list_to_wire([text.encode() for text in texts])
    for row, text in enumerate(texts):
        if valid[row]:
            assert wire[offsets[row] : offsets[row + 1]].tobytes() == names.from_text(text)
        else:
            with pytest.raises(ValueError):
                names.from_text(text)


def test_limits_of_label_name_and_escape():
    longest = (b"a" * 63 + b".") * 3 + b"a" * 61
    good, bad = [b"a" * 63, longest, longest + b".", b"\\255"], [b"a" * 64, longest + b"a", b"", b"\\256"]
    assert list_to_wire(good + bad)[2].tolist() == [True] * 4 + [False] * 4
