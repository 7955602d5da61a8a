"""The command line, run as a user runs it."""

import json
import subprocess
import sys

EXFILWATCH = [sys.executable, "-P", "-c", "from exfilwatch.appliance.cli.main import main; main()"]


def run(*arguments, **options):
    return subprocess.run([*EXFILWATCH, *map(str, arguments)], capture_output=True, text=True, **options)


def replayed(*arguments, **options):
    """The cases of `replay --json`."""
    done = run("replay", "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(*arguments):
    """The one line of a command that must end with 2."""
    done = run(*arguments)
    [line] = [line for line in done.stderr.splitlines() if not line.startswith("Compiling")]
    assert (done.returncode, done.stdout) == (2, "")
    return line
