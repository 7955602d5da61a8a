from exfilwatch.sensor.kernels.cache import Outline

SOURCE = b'''"""A module."""
from exfilwatch.sensor import hosts, names
import numpy


def double(x):
    """Twice x."""
    return 2 * x  # a comment
'''


def test_every_name_of_an_import_is_a_dependency():
    imports = Outline.from_source(SOURCE).imports
    assert imports == ["exfilwatch.sensor", "exfilwatch.sensor.hosts", "exfilwatch.sensor.names"]


def test_only_a_change_of_code_makes_kernels_stale():
    digest = Outline.from_source(SOURCE).digest
    reworded = SOURCE.replace(b"Twice x.", b"Doubles.\n\n    Really.").replace(b"a comment", b"another")
    assert Outline.from_source(reworded).digest == digest
    assert Outline.from_source(SOURCE.replace(b"2 * x", b"3 * x")).digest != digest
