import re

import pytest

from support.commands import run


@pytest.mark.quality
def test_the_demo_shows_the_model_go_blind_and_recover():
    done = run("demo")
    days = re.findall(r"^Day \d+ +(\d+)% caught, +(\d+)% without", done.stdout, re.MULTILINE)
    assert (days[0], days[4], days[-1]) == (("100", "100"), ("0", "0"), ("100", "0")), done.stderr
    assert "Model swapped" in done.stdout
