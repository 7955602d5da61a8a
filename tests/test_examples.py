"""The examples in docstrings run, and give what they show."""

import doctest

import pytest

from exfilwatch.detector import pipeline
from exfilwatch.sensor import batch


@pytest.mark.parametrize("module", [batch, pipeline], ids=lambda module: module.__name__)
def test_a_modules_examples(module):
    result = doctest.testmod(module)
    assert result.attempted > 0
    assert result.failed == 0
