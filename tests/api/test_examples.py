"""The examples of docs/python.md and of the public functions run, and give what they show."""

import doctest
from contextlib import chdir
from pathlib import Path

import pytest

import exfilwatch

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
FUNCTIONS = [name for name in exfilwatch.__all__ if name.islower()]


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    """The page's result. Its files are in the working folder."""
    with chdir(tmp_path_factory.mktemp("tour")):
        yield doctest.testfile(str(PAGE), module_relative=False)


def test_the_page(tour):
    assert tour.attempted > 0
    assert tour.failed == 0


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_functions_docstring(tour, name):
    [example] = doctest.DocTestFinder().find(getattr(exfilwatch, name), globs={"exfilwatch": exfilwatch})
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0
