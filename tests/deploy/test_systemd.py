import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.resolvers import program

pytestmark = pytest.mark.system

UNITS = Path(__file__).parents[2] / "deploy/systemd"
DROP_INS = {path.name: path for path in UNITS.parent.glob("*/*.conf") if "[Service]" in path.read_text()}
MIRROR = UNITS / "exfilwatch-mirror@.service"
MOST_EXPOSURE = 20  # of 100; systemd calls anything under 50 OK


def runnable(path):
    return path.read_text().replace("/opt/exfilwatch/bin/exfilwatch", sys.executable)


def installed(folder, drop_in=None, more=""):
    unit = folder / "exfilwatch.service"
    unit.write_text(runnable(UNITS / unit.name) + more)
    if drop_in:
        (folder / "exfilwatch.service.d").mkdir()
        (folder / "exfilwatch.service.d" / drop_in).write_text(runnable(DROP_INS[drop_in]))
    return unit


def analyze(*arguments):
    return subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("drop_in", [None, *sorted(DROP_INS)])
def test_the_unit_is_valid_and_hardened_with_each_drop_in(tmp_path, drop_in):
    unit = installed(tmp_path, drop_in)
    verified = analyze("verify", "--recursive-errors=no", unit)
    assert (verified.returncode, verified.stderr) == (0, "")
    judged = analyze("security", "--offline=yes", f"--threshold={MOST_EXPOSURE}", unit)
    assert judged.returncode == 0, judged.stdout
    assert ("does not receive ambient capabilities" in judged.stdout) == (drop_in != "tap.conf")


def test_that_check_notices_a_misspelt_key(tmp_path):
    unit = installed(tmp_path, more="[Service]\nProtectSistem=strict\n")
    assert analyze("verify", "--recursive-errors=no", unit).returncode


def test_the_mirror_unit_is_valid():
    verified = analyze("verify", "--recursive-errors=no", MIRROR)
    assert (verified.returncode, verified.stderr) == (0, "")


def test_the_mirror_units_interface_comes_up_and_sends_nothing():
    """Its peer, brought up as usual, announces itself in IPv6 meanwhile."""
    if subprocess.run([program("unshare"), "--net", program("ip"), "link"], capture_output=True).returncode:
        pytest.skip("needs root, to make a network namespace")
    commands = re.findall("^ExecStart=-?(.*)", MIRROR.read_text().replace("%i", "mirror"), re.MULTILINE)
    steps = ["ip link add mirror type veth peer name switch", *commands, "ip link set switch up", "sleep 2"]
    script = f"PATH=$PATH:/usr/sbin; ({' && '.join(steps)}) >&2 && ip -json -stats link"
    links = json.loads(subprocess.check_output(["unshare", "--net", "sh", "-c", script]))
    mirror = next(link for link in links if link["ifname"] == "mirror")
    assert mirror["operstate"] == "UP"
    assert mirror["stats64"]["tx"]["packets"] == 0
    assert mirror["stats64"]["rx"]["packets"] or not Path("/proc/sys/net/ipv6").exists()
