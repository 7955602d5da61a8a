"""One fleet under live traffic, through one fault after another.

Each test leaves the fleet as it found it, with two sensors, two workers and a hub, so any can run first.
"""

import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager

import pytest

from exfilwatch.appliance.fleet.transport import object_store, streams
from exfilwatch.appliance.fleet.transport.link import Link
from exfilwatch.appliance.fleet.transport.reports import MISSING
from support.disks import fill, small_disk_at
from support.fleet import PARTITIONS, fleet_in, link_settings
from support.fleet_servers import PASSWORDS, postgres_server
from support.service import PATIENCE, append, exfilwatch, tunnel_names

pytestmark = pytest.mark.system

SITES = ("paris", "oslo")
NAMES = 30  # of a tunnel, at least
LEASE = 4  # seconds
CHECKPOINT = 4  # seconds


class Traffic:
    """Some tunnels are always half sent. Each pair is longer than the last, so that a slow machine
    doesn't see so many that they make a flood."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.queries = 0
        self.sent = Counter()  # names, by domain

    @contextmanager
    def flowing(self):
        """At the end, every query must have been scored once, and every tunnel be one whole case."""
        done = threading.Event()
        thread = threading.Thread(target=self._write, args=(done,))
        thread.start()
        try:
            self.await_progress()
            yield
            self.await_progress()
        finally:
            done.set()
            thread.join()
        self.fleet.await_scored(self.queries)
        whole = sorted(([domain], names) for domain, names in self.sent.items())
        self.fleet.wait(lambda: self._stored() == whole, "one whole case for each tunnel")
        assert len(self.fleet.hub.events("opened")) == len(self.sent)
        self.fleet.wait(lambda: not self.fleet.hub.status().problems, "health")

    def await_progress(self):
        wanted = self.queries + 100
        self.fleet.wait(lambda: self.fleet.scored() >= wanted, "new queries")

    def _stored(self):
        found = self.fleet.hub.listed("cases")
        return sorted((case["domains"], case["queries"]) for case in found)

    def _write(self, done):
        length = NAMES
        while not done.is_set():
            number = len(self.sent)
            domains = [f"leak{number}.com", f"leak{number + 1}.com"]
            tunnels = [tunnel_names(domain, length) for domain in domains]
            for at in range(length):
                if at >= NAMES and done.is_set():
                    break
                for site, domain, tunnel in zip(SITES, domains, tunnels, strict=True):
                    names = [tunnel[at], *(f"www.example{one}.org" for one in range(8))]
                    append(self.fleet.folder / f"{site}.csv", names, f"10.0.0.{number}")
                    self.queries += len(names)
                    self.sent[domain] += 1
                time.sleep(0.05)
            length *= 4


def start_sensor(fleet, site):
    fleet.start_sensor(site, site, "--follow", fleet.folder / f"{site}.csv")


def start_all(fleet):
    for site in SITES:
        (fleet.folder / f"{site}.csv").touch()
        start_sensor(fleet, site)
    fleet.start_workers(fleet.new_name("worker"), fleet.new_name("worker"))
    fleet.start_hub(fleet.new_name("hub"))
    fleet.await_shared(2)


@pytest.fixture(scope="module")
def own_postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="module")
def fleet(own_postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    settings = f"checkpoint_seconds = {CHECKPOINT}"
    database = own_postgres.new_database()
    with fleet_in(folder, database, settings, lease_seconds=LEASE, heartbeat_seconds=0.5) as made:
        start_all(made)
        yield made


@pytest.fixture(autouse=True)
def logs_hold_no_secret_and_no_traceback(fleet):
    yield
    assert not any(password in fleet.logs() for password in PASSWORDS.values())
    assert "Traceback" not in fleet.logs()


@pytest.fixture(scope="module")
def traffic(fleet):
    return Traffic(fleet)


def stream_states(fleet, name):
    with closing(Link(link_settings(fleet.nats, "fleet"))) as link:
        return [streams.info(link, name(at)) for at in range(PARTITIONS)]


def test_a_dead_workers_partitions_are_taken_over_and_shared_out_again(fleet, traffic):
    def are_trimmed(name):
        return all(one.state.first_seq > 1 for one in stream_states(fleet, name))

    with traffic.flowing():
        fleet.wait(lambda: are_trimmed(streams.queries) and are_trimmed(streams.reports), "checkpoints")
        fleet.kill(next(name for name in fleet.processes if name.startswith("worker")))
        fleet.await_shared(1)
        traffic.await_progress()
        fleet.start_workers(fleet.new_name("worker"))
        fleet.await_shared(2)


def test_the_busiest_nats_node_dies(fleet, traffic):
    leaders = Counter(one.cluster.leader for one in stream_states(fleet, streams.queries))
    node = int(leaders.most_common(1)[0][0].removeprefix("node"))
    with traffic.flowing():
        fleet.nats.kill(node)
    fleet.nats.start(node)


def test_the_database_is_down_for_longer_than_a_lease(fleet, traffic, own_postgres):
    with traffic.flowing():
        logged = len(fleet.hub.log())
        own_postgres.crash()
        fleet.wait(lambda: "but is not stored yet" in fleet.hub.log()[logged:], "a case in the log")
        time.sleep(max(LEASE, CHECKPOINT) + 1)
        own_postgres.start()


def test_a_standby_with_other_partitions_is_refused_at_once(fleet):
    config = fleet.config("odd", top=f"database = '{fleet.database}'", partitions=PARTITIONS + 1)
    done = exfilwatch("run", "--state", fleet.folder / "odd", "--config", config)
    assert done.returncode == 2
    assert f"this fleet has {PARTITIONS}" in done.stderr


def test_a_standby_takes_over_from_a_dead_hub(fleet, traffic):
    with traffic.flowing():
        standby = fleet.start_hub(fleet.new_name("hub"), leads=False)
        fleet.wait(lambda: fleet.hub.status().fleet.standbys, "the standby")
        fleet.kill(fleet.hub.state.name)
        fleet.await_lead(standby)


def test_a_standby_takes_over_on_a_full_disk(fleet, traffic):
    name = fleet.new_name("hub")
    with small_disk_at(fleet.folder / name) as disk:
        with traffic.flowing():
            standby = fleet.start_hub(name, leads=False)
            fleet.wait(lambda: "standing by" in standby.log(), "the standby")
            fill(disk / "filler")
            fleet.kill(fleet.hub.state.name)
            fleet.await_lead(standby)
            traffic.await_progress()
            fleet.wait(lambda: "No space left" in str(standby.status().problems), "the problem")
            (disk / "filler").unlink()
        fleet.stop(name)
    fleet.start_hub(fleet.new_name("hub"))


def test_a_hub_that_was_only_frozen_gives_way(fleet, traffic):
    with traffic.flowing():
        frozen = fleet.hub
        standby = fleet.start_hub(fleet.new_name("hub"), leads=False)
        fleet.wait(lambda: frozen.status().fleet.standbys, "the standby")
        with frozen.database.writing():  # so that it isn't frozen with the writers' lock
            frozen.process.send_signal(signal.SIGSTOP)
            time.sleep(0.5)
        fleet.await_lead(standby)
        frozen.process.send_signal(signal.SIGCONT)
        assert frozen.process.wait(PATIENCE) == 1
        assert "another hub has taken over" in frozen.log()


def test_sensors_spool_while_nats_is_down_even_through_a_crash(fleet, traffic):
    with traffic.flowing():
        fleet.wait(fleet.hub.cases, "a case to block")
        for node in range(3):
            fleet.nats.kill(node)
        fleet.wait(lambda: len(list((fleet.folder / "paris").glob("*.batch"))) > 5, "the spool")
        refused = exfilwatch("block", fleet.hub.cases()[0].id, "--state", fleet.hub.state)
        assert refused.returncode == 2
        assert "who else uses the name is not known" in refused.stderr
        fleet.kill("paris")
        start_sensor(fleet, "paris")
        for node in range(3):
            fleet.nats.start(node)
    assert "leak" in fleet.hub.shell("block", fleet.hub.cases()[0].id)


def test_the_fleet_goes_on_by_itself_after_nats_has_lost_its_storage(fleet, traffic):
    with traffic.flowing():
        pass
    for node in range(3):
        fleet.nats.kill(node)
        shutil.rmtree(fleet.nats.folder / f"store{node}")
    for node in range(3):
        fleet.nats.start(node)
    with traffic.flowing(), closing(Link(link_settings(fleet.nats, "fleet"))) as link:
        for name in (object_store.MODEL, object_store.HUB):
            fleet.wait(lambda name=name: object_store.get(link, name), f"the {name} to be saved again")
    assert not fleet.hub.status().counts.get(MISSING)


def test_all_stop_cleanly_and_go_on_where_they_stopped(fleet, traffic):
    with traffic.flowing():
        said = fleet.hub.shell("status", "--json")
        assert not any(password in said for password in PASSWORDS.values())
        fleet.stop(*[name for name, process in fleet.processes.items() if process.poll() is None])
        start_all(fleet)
