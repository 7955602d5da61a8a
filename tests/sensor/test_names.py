import dns.name
from hypothesis import example, given
from hypothesis import strategies as st

from exfilwatch.sensor import names


@given(st.lists(st.binary(min_size=1, max_size=60), max_size=4))
@example([bytes(range(start, start + 43)) for start in (0, 43, 86)])
def test_text_is_a_zone_files_and_reads_back(labels):
    wire = names.from_labels(labels)
    assert names.to_text(wire) == dns.name.Name([*labels, b""]).to_text(omit_final_dot=True)
    assert names.from_text(names.to_text(wire)) == wire
