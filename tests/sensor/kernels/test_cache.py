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


def started(cache):
    """A kernel's result in a new process, and whether it had to be compiled."""
    script = (
        "import sys; from exfilwatch.sensor.kernels.hashing import mix; "
        "print(mix(1, 2), 'numba.np.arraymath' in sys.modules)"
    )
    environment = os.environ | {"EXFILWATCH_CACHE": str(cache)}
    result, has_compiler = subprocess.check_output(
        [sys.executable, "-P", "-c", script], env=environment
    ).split()
    return result, has_compiler == b"True"


@pytest.mark.process
@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
def test_machine_code_loads_without_the_compiler_and_is_made_again_if_damaged(tmp_path, suffix):
    result, is_compiled = started(tmp_path)
    assert is_compiled
    [kept] = tmp_path.glob(f"*/*.{suffix}")
    kept.write_bytes(kept.read_bytes()[:40])
    assert started(tmp_path) == (result, True)
    assert started(tmp_path) == (result, False)
