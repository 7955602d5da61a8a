"""Runs whole processes on a given number of cores, and prints figures beside their targets.

Imports nothing large: Linux starts a child's peak memory at that of its parent.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

FOLDER = Path(__file__).resolve().parents[1] / "build" / "bench"
EXFILWATCH = Path(sys.executable).with_name("exfilwatch")
QUERIES = 3_000_000
SMALL = 5000  # queries

_TRAFFIC = sys.executable, Path(__file__).with_name("traffic.py")
_CORES = sorted(os.sched_getaffinity(0), reverse=True)
_CLOSING_COUNT = re.compile(r"([\d,]+) queries, [\d,]+ flagged, ([\d,]+) case")

Command = Sequence[str | Path]


class Run(NamedTuple):
    seconds: float  # by the wall clock
    cpu_seconds: float
    megabytes: float  # peak resident memory
    stderr: str

    def cases(self, queries: int) -> int:
        """Of a replay, which must have read this many queries."""
        count = _CLOSING_COUNT.search(self.stderr)
        if not count or int(count[1].replace(",", "")) != queries:
            sys.exit(f"replay should have read {queries:,} queries, but said: {self.stderr}")
        return int(count[2].replace(",", ""))


def run(
    command: Command,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
    environment: Mapping[str, str] | None = None,
    cores: int = 1,
) -> Run:
    if cores > len(_CORES):
        sys.exit(f"this benchmark needs {cores} cores")
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout or subprocess.DEVNULL,
            stderr=errors,
            env={**os.environ, **(environment or {})},
            preexec_fn=lambda: os.sched_setaffinity(0, _CORES[:cores]),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        errors.seek(0)
        stderr = errors.read().decode(errors="replace")
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} ended with {process.returncode}: {stderr[-500:]}")
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, stderr)


def require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"this benchmark needs {' and '.join(missing)} on the PATH")


def generated(kind: str, queries: int, suffix: str = ".pcap") -> Path:
    """A file from traffic.py, made once and read through so that it is in the page cache."""
    path = FOLDER / f"{kind}-{queries}{suffix}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_stem(f"{path.stem}-unfinished")
        subprocess.run([*_TRAFFIC, kind, str(queries), unfinished], check=True)
        unfinished.rename(path)
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass
    return path


def replay(path: Path, cores: int = 1) -> Run:
    return run([EXFILWATCH, "replay", path], cores=cores)


def replay_piped(kind: str, queries: int) -> Run:
    with subprocess.Popen([*_TRAFFIC, kind, str(queries), "-"], stdout=subprocess.PIPE) as source:
        return run([EXFILWATCH, "replay", "-"], stdin=source.stdout)


def warm_up(suffix: str = ".pcap") -> None:
    """Fill the compile cache, also for the kernels that only a case calls."""
    for kind in ("network", "tunnel-domains"):
        replay(generated(kind, 20 * SMALL, suffix))


class Report:
    """Prints the rows of a Markdown table as they are measured."""

    def __init__(self, title: str) -> None:
        self._misses = 0
        print(f"| {title} | Measured | Target | Met |\n|---|---|---|---|", flush=True)

    def note(self, name: str, figure: str, aim: str = "") -> None:
        print(f"| {name} | {figure} | {aim} | |", flush=True)

    def check(self, name: str, figure: str, target: str, is_met: bool) -> None:
        self._misses += not is_met
        print(f"| {name} | {figure} | {target} | {'yes' if is_met else 'MISSED'} |", flush=True)

    def finish(self) -> None:
        print()
        sys.exit(f"targets missed: {self._misses}" if self._misses else 0)
