"""Having the resolver load the zone, and asking whether it has."""

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import PurePath

from exfilwatch.appliance.blocking.rpz import ORIGIN
from exfilwatch.sensor.errors import InputError

COMMAND_SECONDS = 15.0  # that one command may take
LOAD_SECONDS = 4.0  # that BIND gets to load the zone, which it does after `rndc reload` has ended
_BLOCK_SECONDS = 0.05  # more for each block; BIND 9.18 took 0.02 on a busy machine
# BIND reports the serial before it has rebuilt its policy, which took it a fortieth as long as the load.
_REBUILD_SHARE = 0.1
_POLL_SECONDS = 0.1
_READ = 1 << 20  # bytes of a command's output
_QUOTED = 200  # characters of a failed command's output
_UNBOUND_RELOADS = ("auth_zone_reload", "reload", "reload_keep_cache")
# As `rndc zonestatus` and `unbound-control list_auth_zones` print it.
_SERIAL = re.compile(rf"^(?:serial: |{re.escape(ORIGIN)}\.\s+serial )(\d+)$", re.MULTILINE)


def load(command: list[str], serial: int, blocks: int) -> None:
    """Raises InputError unless the resolver then has the zone with this serial, which has so many blocks.

    A script of the user's own is taken at its word. `rndc` is not, since it succeeds when BIND can't
    read the file, nor `unbound-control`, which succeeds when Unbound reads some other file.
    """
    _run(command)
    question = serial_command(command)
    if not question:
        return
    began = time.monotonic()
    deadline = began + LOAD_SECONDS + blocks * _BLOCK_SECONDS
    while str(serial) not in _SERIAL.findall(_run(question)):
        if time.monotonic() > deadline:
            raise InputError(
                "blocking.reload: the resolver did not load the new zone; "
                "check that it reads the same file and may open it, and see its log"
            )
        time.sleep(_POLL_SECONDS)
    time.sleep(_POLL_SECONDS + (time.monotonic() - began) * _REBUILD_SHARE)


def serial_command(reload: list[str]) -> list[str] | None:
    """The command that prints the loaded zone's serial, with the same options, such as a key or `sudo`."""
    for at, word in enumerate(reload):
        before = reload[:at]
        programs = {PurePath(one).name for one in before}
        if "rndc" in programs and word == "reload":
            zone = reload[at + 1 :] or [ORIGIN]  # perhaps with a class and a view
            return [*before, "zonestatus", *zone]
        if "unbound-control" in programs and word in _UNBOUND_RELOADS:
            return [*before, "list_auth_zones"]
    return None


def _run(command: list[str]) -> str:
    """Returns the output, which goes to a file, since a child that is left behind would hold a pipe open."""
    title = f"blocking.reload: {command[0]}"
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            raise InputError(f"{title}: {error.strerror}") from None
        try:
            process.wait(COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise InputError(f"{title} took over {COMMAND_SECONDS:g} s") from None
        output.seek(0)
        said = output.read(_READ).decode(errors="replace")
    if process.returncode:
        quoted = " ".join(said.split())[:_QUOTED] or "it gave no reason"
        raise InputError(f"{title} exited with {process.returncode}: {quoted}")
    return said
