"""The searches that look at many bytes at once, beside Python's own."""

import random
import re

import pytest

from exfilwatch.sensor.formats.logs.cells.columns import MAX_ROWS, Cells, lines_in_pieces, places_of


def texts(count):
    rng = random.Random(0)
    return [bytes(rng.choices(b"ab\0", k=rng.randrange(100))) for _ in range(count)]


@pytest.mark.parametrize("byte", b"a\0")
def test_every_place_of_a_byte_is_found(byte):
    for text in texts(300):
        assert places_of(byte, text).tolist() == [at for at, found in enumerate(text) if found == byte]


@pytest.mark.parametrize("word", [b"a", b"\0\0", b"abba", b"a\0bab"])
@pytest.mark.parametrize("aside", [b"", b"ab"])
def test_a_word_is_found_only_inside_its_cell(word, aside):
    cells = texts(1000)
    pattern = re.compile(b"(?<!%s)%s" % (aside, word) if aside else word)
    found = Cells.from_list(cells).containing(word, unless_after=aside)
    assert found.tolist() == [bool(pattern.search(cell)) for cell in cells]


def test_pieces_have_every_line_and_only_their_own_bytes():
    lines = [b"%d" % number for number in range(2 * MAX_ROWS + 1)]
    block = b"\n".join(lines) + b"\n"
    pieces = list(lines_in_pieces(block))
    assert list(map(len, pieces)) == [MAX_ROWS, MAX_ROWS, 1]
    assert [line for piece in pieces for line in piece] == lines
    assert b"".join(piece.data for piece in pieces) == block
