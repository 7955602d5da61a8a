import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.datasets.patterns.pattern import SCOPES, Patterns, examples
from exfilwatch.sensor import names


def spelled(pattern, count=200):
    return examples(pattern, np.random.default_rng(0), count)


@pytest.mark.parametrize(
    ("pattern", "shape"),
    [
        ("d{base36:13}.example.com", r"d[0-9a-z]{13}\.example\.com"),
        ("{hex:2-4}", r"[0-9a-f]{2,4}"),
        ("{www|}.a", r"(www\.)?a"),
        ("{7-12}", r"[789]|1[012]"),
        ("{01-12}", r"0[1-9]|1[012]"),
        ("{digit:7/3}", r"\d{3}\.\d{3}\.\d"),
        ("{ab|cd:5/6~-}", r"(..-..\.){2}.."),
        ("{hex:70}", r"\w{63}\.\w{7}"),
    ],
)
def test_a_field_gives_names_of_its_shape(pattern, shape):
    found = spelled(pattern)
    assert all(re.fullmatch(shape, name) for name in found)
    assert len(set(found)) > 1


def test_both_ends_of_a_range_are_drawn():
    assert set(spelled("{3-5}")) == {"3", "4", "5"}
    assert set(map(len, spelled("{hex:3-5}"))) == {3, 4, 5}


def test_a_counter_grows_unless_it_has_a_width():
    assert spelled("{#digit}", 120) == [str(n) for n in range(120)]
    assert spelled("{#hex:2}", 300) == [f"{n % 256:02x}" for n in range(300)]


def test_scope_and_variety_limit_the_values_in_a_domain():
    assert len(set(spelled("{hex:12@domain}"))) == 1
    assert len(set(spelled("{hex:12%5}"))) == 5
    assert len(set(spelled("{hex:12}"))) == 200


def test_equal_fields_of_a_pattern_differ():
    assert all(len(set(name.split("."))) == 2 for name in spelled("{hex:12}.{hex:12}"))


@pytest.mark.parametrize("pattern", ["{nothing}", "{hex@never}", "{hex:3", "{hex:x}"])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="is not a"):
        Patterns().add(pattern)


@given(
    st.lists(st.sampled_from([".", "a", "{hex:0-300}", "{word:0-9/5~-}", "{#digit}", "{0-999}", "x" * 70])),
    st.integers(0, 2**32),
)
def test_any_pattern_gives_valid_names_that_keep_their_zone(parts, seed):
    patterns = Patterns()
    numbers = np.array([[patterns.add("".join(parts)), patterns.add("example.com")]] * 3)
    keys = np.random.default_rng(seed).integers(0, 2**64, (3, len(SCOPES)), np.uint64)
    buffer, offsets = patterns.spell(numbers, keys, np.array([0, 1, seed]))
    for name in np.split(buffer, offsets[1:-1]):
        wire = name.tobytes()
        assert names.from_text(names.to_text(wire)) == wire
        assert names.is_under(wire, names.from_text("example.com"))
