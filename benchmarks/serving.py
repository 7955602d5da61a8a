"""The real `exfilwatch run`, on a state folder of its own, for benchmarks to measure."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from measuring import EXFILWATCH, FOLDER

from exfilwatch.appliance.store import status
from exfilwatch.appliance.store.database import Database

_PATIENCE = 300  # seconds


class Served:
    def __init__(self, folder: Path, process: subprocess.Popen[bytes]) -> None:
        self.folder = folder
        self.process = process
        self.wait(lambda: "console is at" in (folder / "log").read_text())
        self.database = Database.open(folder / "state")

    def wait(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"the service ended or hung: {(self.folder / 'log').read_text()[-2000:]}")
            time.sleep(0.05)

    def status(self) -> status.Status:
        with self.database.reading() as connection:
            found = status.read(connection)
        assert found
        return found

    def scored(self) -> int:
        return self.status().counts.get("scored", 0)

    def megabytes(self, measure: str = "VmHWM") -> float:
        """Resident memory: by default its peak, or with VmRSS that of now."""
        found = re.search(rf"{measure}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        assert found
        return int(found[1]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(") ")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def served(settings: str) -> Iterator[Served]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as name, (Path(name) / "log").open("wb") as log:
        (Path(name) / "exfilwatch.toml").write_text(f'listen = "127.0.0.1:0"\n{settings}')
        command = [str(EXFILWATCH), "run", "--state", f"{name}/state", "--config", f"{name}/exfilwatch.toml"]
        with subprocess.Popen(command, stderr=log) as process:
            try:
                yield Served(Path(name), process)
            finally:
                process.kill()
