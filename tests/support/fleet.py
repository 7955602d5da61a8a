"""A fleet of real processes on loopback."""

import itertools
import json
import subprocess
from contextlib import contextmanager

from exfilwatch.appliance.fleet.settings import FleetSettings
from support.fleet_servers import PASSWORDS, nats_cluster, wait
from support.service import EXFILWATCH, PATIENCE, Running

PARTITIONS = 4


def settings_of(nats, user, **more):
    fields = {
        "servers": nats.servers,
        "user": user,
        "password": PASSWORDS[user],
        "ca_file": str(nats.ca_file),
    }
    return fields | {"partitions": PARTITIONS, "stream_megabytes": 64} | more


def link_settings(nats, user, **more):
    return FleetSettings(**settings_of(nats, user, **more))


class Fleet:
    """Processes go by names, each with a folder and a log. `hub` is the one that leads."""

    def __init__(self, folder, nats, database, settings="", **shared):
        self.folder = folder
        self.nats = nats
        self.database = database
        self.processes = {}
        self.hub = None
        self._numbers = itertools.count(1)
        self._settings = settings
        self._shared = shared

    def config(self, name, user="fleet", top="", **more):
        fields = settings_of(self.nats, user, **self._shared | more)
        table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())
        (self.folder / f"{name}.toml").write_text(f"{self._settings}\n{top}\n[fleet]\n{table}")
        return self.folder / f"{name}.toml"

    def new_name(self, role):
        return f"{role}{next(self._numbers)}"

    def start_hub(self, name="hub", leads=True):
        flags = "--config", self.config(name, top=f"database = '{self.database}'")
        hub = Running(self.folder / name, flags, self.folder / f"{name}.log")
        self.processes[name] = hub.process
        if leads:
            self.await_lead(hub)
        return hub

    def await_lead(self, hub):
        hub.await_start()
        if self.hub:
            self.hub.database.close()
        self.hub = hub

    def start_workers(self, *names):
        for name in names:
            self._start(name, "worker", "--config", self.config(name))

    def start_sensor(self, name, site, *arguments, **more):
        config = self.config(name, site, site=site, **more)
        return self._start(name, "sensor", "--state", self.folder / name, "--config", config, *arguments)

    def send(self, files):
        """Each site's file through a sensor of its own, all at once."""
        for process in [self.start_sensor(site, site, path) for site, path in files.items()]:
            assert process.wait(PATIENCE) == 0, self.logs()

    def kill(self, name):
        self.processes[name].kill()
        self.processes.pop(name).wait()

    def stop(self, *names):
        for name in names:
            self.processes[name].terminate()
        for name in names:
            assert self.processes.pop(name).wait(PATIENCE) == 0, self.logs()

    def wait(self, condition, what):
        return wait(condition, what, self.logs)

    def scored(self):
        return self.hub.status().counts.get("scored", 0)

    def await_scored(self, queries):
        """And no more than that. Cases that merely grew may reach the store later."""
        self.wait(lambda: self.scored() >= queries, f"{queries} queries")
        written = self.hub.status().written
        self.wait(lambda: self.hub.status().written > written + 2, "a later status")
        assert self.scored() == queries

    def await_shared(self, workers):
        """Until so many hold all the partitions evenly."""

        def is_shared():
            held = [len(one.partitions) for one in self.hub.status().fleet.workers]
            return held == [PARTITIONS // workers] * workers

        self.wait(is_shared, f"{workers} workers")

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def logs(self):
        return "".join(f"--- {path.stem}\n{path.read_text()}" for path in sorted(self.folder.glob("*.log")))

    def _start(self, name, *arguments):
        with (self.folder / f"{name}.log").open("ab") as sink:
            self.processes[name] = subprocess.Popen(
                [*EXFILWATCH, *map(str, arguments)], stdout=sink, stderr=sink
            )
        return self.processes[name]


@contextmanager
def fleet_in(folder, database, settings="", **shared):
    """With NATS running, and nothing else yet. All of it is killed at the end."""
    with nats_cluster(folder / "nats") as nats:
        fleet = Fleet(folder, nats, database, settings, **shared)
        try:
            yield fleet
        finally:
            for name in list(fleet.processes):
                fleet.kill(name)
            if fleet.hub:
                fleet.hub.database.close()
