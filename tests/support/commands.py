"""The command line: called in this process, or as a process of its own."""

import json
import subprocess
import sys
from typing import NamedTuple

from typer.testing import CliRunner

from exfilwatch.appliance.cli.main import app

EXFILWATCH = [sys.executable, "-P", "-c", "from exfilwatch.appliance.cli.main import main; main()"]


class Done(NamedTuple):
    returncode: int
    stdout: str
    stderr: str


def run(*arguments, input=None, env=None):
    result = CliRunner().invoke(
        app, list(map(str, arguments)), input, env, catch_exceptions=False, prog_name="exfilwatch"
    )
    return Done(result.exit_code, result.stdout, result.stderr)


def spawn(*arguments, **options):
    """For what only a process shows, such as pipes and signals. Mark the test `process`."""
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
