from hypothesis import example, given
from hypothesis import strategies as st

from exfilwatch.sensor import names
from exfilwatch.sensor.formats.logs.meanings import escapes

LABELS = st.text("a.", min_size=1, max_size=4) | st.builds(
    "{}{}{}".format, st.sampled_from(".a"), st.sampled_from(["a" * 61, "." * 61]), st.sampled_from(".a")
)


@given(st.lists(LABELS, max_size=3))
@example(["data."])
@example(["data.", "x" * 63])
@example(["x" * 63, ".data"])
def test_dots_inside_labels_never_cost_a_name_or_change_its_domain(labels):
    logged = ".".join([*labels, "dots", "com"]).encode()
    for spelling in (escapes.plain, escapes.hexadecimal):
        found = names.to_labels(names.from_text(spelling(logged).decode()))
        assert found[-2:] == [b"dots", b"com"]
        assert b".".join(found) == logged
