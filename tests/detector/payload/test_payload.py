from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.detector.payload.payload import Kind, Payload


def text(data):
    return Payload(data, Kind.TEXT, "txt", "hex")


def test_only_kind_and_size_are_described():
    payload = text(b"tulips" * 200)
    assert payload.description == "text, 1,200 bytes"
    assert "tulips" not in repr(payload)


def test_controls_and_other_scripts_are_escaped():
    assert text(b"a\x1b[2J\r\n\\\xe2\x80\xae").escaped() == "a\\x1b[2J\\r\n\\\\\\xe2\\x80\\xae"


def test_a_cut_is_marked():
    assert text(b"a" * 10).escaped(10) == "a" * 10
    assert text(b"a" * 11).escaped(10) == "aaaaa[...]"


@given(st.binary(), st.integers(0, 50))
def test_escaped_text_is_bounded_and_printable(data, length):
    shown = text(data).escaped(length)
    assert len(shown) <= length
    assert shown.isascii()
    assert shown.replace("\n", "").isprintable()
