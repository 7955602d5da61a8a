import os
import subprocess
import sys

import pytest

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


@pytest.mark.process
def test_a_second_start_loads_machine_code_without_the_compiler(tmp_path):
    script = (
        "import sys; from exfilwatch.sensor.kernels.hashing import mix; "
        "print(mix(1, 2), 'numba.np.arraymath' in sys.modules)"
    )
    environment = os.environ | {"EXFILWATCH_CACHE": str(tmp_path)}
    first, second = (
        subprocess.check_output([sys.executable, "-P", "-c", script], env=environment).split()
        for _ in range(2)
    )
    assert first[1] == b"True"
    assert second == [first[0], b"False"]
