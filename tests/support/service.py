"""The service, and traffic for it.

`stepped` runs the service in this process, on a clock that the test moves. `running` starts the real
`exfilwatch run`, for what only a process shows; mark such a test `process`. Both give the same methods.
"""

import base64
import io
import json
import logging
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from exfilwatch.appliance.service.service import Service
from exfilwatch.appliance.settings import load as load_settings
from exfilwatch.appliance.store import cases, events, status
from exfilwatch.appliance.store.database import Database
from support import commands
from support.commands import EXFILWATCH

PATIENCE = 180  # seconds; the first start compiles
HEADER = "ts,client,qname\n"


def exfilwatch(*arguments, **options):
    command = [*EXFILWATCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def tunnel_names(domain, count=30):
    rng = random.Random(domain)
    return [f"{base64.b32encode(rng.randbytes(35)).decode().lower()}.{domain}" for _ in range(count)]


def append(log, names, client="10.0.0.7", start=None):
    """Add queries to a plain table, a hundredth of a second apart; by default, from now."""
    start = time.time() if start is None else start
    with log.open("a") as file:
        rows = [f"{start + at / 100:.6f},{client},{name}\n" for at, name in enumerate(names)]
        file.write(HEADER * (file.tell() == 0) + "".join(rows))


class Observed:
    """A service, seen through its store. Has `state`, `url`, `link` (the first admin's) and `database`."""

    def read(self, function, *arguments):
        """Call one of the store's functions."""
        with self.database.reading() as connection:
            return function(connection, *arguments)

    def status(self):
        return self.read(status.read)

    def cases(self):
        return [stored.case for stored in self.read(cases.find, cases.Filter())]

    def events(self, kind):
        return [event for event in self.read(events.after, 0, 100_000) if event.kind == kind]

    def await_case(self, domain):
        return self.wait(lambda: [case for case in self.cases() if domain in case.domains], domain)[0]

    def await_scored(self, queries):
        self.wait(lambda: self.status().counts.get("scored", 0) >= queries, f"{queries} queries")

    def shell(self, *arguments):
        """Run a command on the same state folder; it must succeed. Returns its standard output."""
        done = self.command(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def listed(self, *arguments):
        return [json.loads(line) for line in self.shell(*arguments, "--json").splitlines()]

    def command(self, *arguments):
        """Run a command on the same state folder, in this process."""
        return commands.run(*arguments, "--state", self.state)


class Running(Observed):
    """The service as a `process`."""

    def __init__(self, state, flags, output):
        self.state = state
        self.output = output
        command = [*EXFILWATCH, "run", "--state", state, "--listen", "127.0.0.1:0", *flags]
        with output.open("wb") as sink:
            self.process = subprocess.Popen(list(map(str, command)), stdout=sink, stderr=sink)

    def await_start(self):
        self.url = self.wait(lambda: re.search(r"console is at (\S+)\n", self.log()), "the start")[1]
        self.database = Database.open(self.state)

    @property
    def link(self):
        return self.wait(lambda: re.search(r"first admin at (\S+)\n", self.log()), "the link")[1]

    def log(self):
        return self.output.read_text()

    def wait(self, condition, what="a condition"):
        """The condition's first true value."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"waited in vain for {what}; the service said:\n{self.log()}")
            time.sleep(0.05)
        return value

    def stop(self):
        """With SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def running(folder, *flags, settings="", state=None):
    """The service on `folder/state`, with `settings` as its TOML file. It is killed at the end."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "exfilwatch.toml").write_text(settings)
    flags = "--config", folder / "exfilwatch.toml", *flags
    service = Running(state or folder / "state", flags, folder / "service.log")
    try:
        service.await_start()
        yield service
    finally:
        service.kill()
        if hasattr(service, "database"):
            service.database.close()


class ManualClock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


class Stepped(Observed):
    """The `service` in this process. Nothing is scored or stored except in `step` and `wait`."""

    def __init__(self, state, service, clock, output):
        self.state = state
        self.service = service
        self.url = service.url
        self.link = service.link
        self.database = service.database
        self._clock = clock
        self._output = output

    def log(self):
        return self._output.getvalue()

    def step(self, seconds=1):
        """Move the clock, and take one step. A second makes the service listen, store and report."""
        self._clock.now += seconds
        return self.service.step()

    def wait(self, condition, what="a condition"):
        """Step until the condition has a true value, and give that."""
        deadline = time.monotonic() + PATIENCE
        pause = 0.01
        while not (value := condition()):
            if time.monotonic() > deadline:
                pytest.fail(f"waited in vain for {what}; the service said:\n{self.log()}")
            if not self.step(0.5):
                # For the sources' threads and child processes. It grows, so that the clock doesn't race.
                time.sleep(pause)
                pause = min(pause * 1.2, 0.25)
        return value

    def command(self, *arguments):
        """The service steps meanwhile, since a command may wait for its answer."""
        with ThreadPoolExecutor(1) as pool:
            done = pool.submit(super().command, *arguments)
            self.wait(done.done, "the command")
        return done.result()

    def stop(self):
        """As SIGTERM does. The store can still be read, and commands run, but nothing steps."""
        self.service.finish()
        self.command = super().command


@contextmanager
def stepped(folder, settings="", state=None, past=(), **flags):
    """The service on `folder/state`, with `settings` as its TOML file and `flags` such as `follow=[log]`.
    Unless the test calls `stop`, it ends as in a crash, with no last checkpoint."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "exfilwatch.toml").write_text(settings)
    found = load_settings(folder / "exfilwatch.toml", listen="127.0.0.1:0", **flags)
    state = state or folder / "state"
    clock = ManualClock()
    with _logged() as output, Service(state, found, past=past, clock=clock) as service:
        yield Stepped(state, service, clock, output)


@contextmanager
def _logged():
    logger = logging.getLogger("exfilwatch")
    level = logger.level
    handler = logging.StreamHandler(io.StringIO())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield handler.stream
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
