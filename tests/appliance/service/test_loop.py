"""From drift to swap in the real service, and what `kill -9` leaves of it."""

import os
import random
import shutil
import signal
import threading
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from exfilwatch.appliance.service import checkpoint
from exfilwatch.appliance.store import drift, labels, models
from exfilwatch.appliance.store.database import Database
from exfilwatch.datasets.writers.files import write_table
from exfilwatch.sensor.batch import Batch
from support import drifting
from support.service import append, running, stepped, tunnel_names

pytestmark = pytest.mark.process  # retraining and diagnoses start processes, and some tests kill them

THRESHOLD = "[[thresholds]]\nmeasure = 'volume_ratio'\nabove = 0.01\n"
SIXTH_DAY = drifting.network().midnight(drifting.QUIET_DAYS + 1)


def add_days(log, numbers):
    part = log.with_name("part.csv")
    queries = write_table(part, [Batch.join([drifting.day(number) for number in numbers])])
    with log.open("a") as file:
        file.write(part.read_text().split("\n", 1)[1] if file.tell() else part.read_text())
    return queries


def children(service):
    found = []
    for task in Path(f"/proc/{service.process.pid}/task").iterdir():
        with suppress(OSError):  # the thread has ended
            found += map(int, (task / "children").read_text().split())
    return found


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@pytest.fixture(scope="module")
def alarmed(tmp_path_factory):
    """A stopped service that crashed after the quiet days, and has since raised an alarm."""
    folder = tmp_path_factory.mktemp("alarmed")
    log = folder / "dns.csv"
    drifting.prepare(folder / "state")
    queries = add_days(log, range(drifting.QUIET_DAYS))
    with stepped(folder, "checkpoint_seconds = 1", follow=[log]) as service:
        service.await_scored(queries)
        service.wait(lambda: checkpointed_bytes(service, log) == log.stat().st_size, "a checkpoint")
        quiet = service.status().standing, service.events("alarm")
    queries += add_days(log, [drifting.QUIET_DAYS])
    with stepped(folder, THRESHOLD, follow=[log]) as service:
        service.await_scored(queries)
        service.wait(lambda: "alarm" in [one.occasion for one in service.read(drift.diagnoses, 10)])
        service.stop()
    service.database = Database.open(service.state)
    yield SimpleNamespace(service=service, queries=queries, quiet=quiet, reviews=service.listed("reviews"))
    service.database.close()


def checkpointed_bytes(service, log):
    with suppress(FileNotFoundError), zipfile.ZipFile(service.state / checkpoint.FILE_NAME) as archive:
        position, _ = checkpoint.Saved(archive).about["bookmarks"][str(log)]
        return position and position["place"] and position["place"][1]


def label_reviews(service, reviews):
    """The tunnels, then the lookalikes that those labels bring up, and then the rest. Returns their ids."""
    tunnels = [one["id"] for one in reviews if one["domain"] in drifting.TUNNELS]
    harmless = [one["id"] for one in reviews if one["domain"] not in drifting.TUNNELS]
    service.shell("label", *tunnels, "exfil")
    service.wait(lambda: service.events("drift confirmed"))
    lookalikes = [one["id"] for one in service.listed("reviews") if one["domain"] in drifting.TUNNELS]
    service.shell("label", *lookalikes, "exfil")
    service.shell("label", *harmless, "benign")
    return {*tunnels, *lookalikes, *harmless}


@contextmanager
def steady_traffic(log):
    """Gives a list of what has been written."""
    written = []
    done = threading.Event()

    def write():
        while not done.wait(0.01):
            names = [f"www{len(written) % 7}.example.com"] * 5
            append(log, names, start=SIXTH_DAY + len(written) / 100)
            written.extend(names)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield written
    finally:
        done.set()
        thread.join()


def tunnels_in_cases(service):
    return sorted(domain for case in service.cases() for domain in case.domains if domain in drifting.TUNNELS)


def test_drift_raises_an_alarm_against_a_reference_from_before_a_crash(alarmed):
    service = alarmed.service
    assert alarmed.quiet == ("watching", [])
    assert service.status().standing == "alarm"
    assert len(service.events("alarm")) == 1
    assert service.status().counts["scored"] == alarmed.queries
    assert {one["domain"] for one in alarmed.reviews} & set(drifting.TUNNELS)
    assert not tunnels_in_cases(service)
    steps = [reading.ts // 3600 for reading in service.read(drift.readings)]
    assert len(steps) >= 5 * 24 - 2


def test_days_are_diagnosed_and_thresholds_tell(alarmed):
    service = alarmed.service
    latest = {one.occasion: one for one in service.read(drift.diagnoses, 10)}
    assert set(latest) == {"day", "alarm"}
    found = service.read(drift.diagnosis, latest["alarm"].id)
    assert found.reference.queries > 5000
    assert found.current.start >= SIXTH_DAY - 86_400
    assert service.events("threshold passed")[0].message.startswith("volume_ratio is ")


def test_labels_lead_to_a_swap_that_loses_and_doubles_no_query(alarmed, tmp_path):
    shutil.copytree(alarmed.service.state, tmp_path / "state")
    log = tmp_path / "dns.csv"
    with running(tmp_path, "--follow", log) as service:
        with steady_traffic(log) as written:
            label_reviews(service, alarmed.reviews)
            service.wait(lambda: service.status().standing == "training")
            scored = service.status().counts["scored"]
            for pid in service.wait(lambda: children(service)):
                with suppress(ProcessLookupError):  # a diagnosis, which has just ended
                    os.kill(pid, signal.SIGKILL)
            (failure,) = service.wait(lambda: service.events("training failed"))
            assert failure.message == "its process ended with signal 9; the current model stays"
            service.await_scored(scored + 100)
            service.wait(lambda: service.events("model swapped") or service.events("model rejected"))
            service.await_scored(alarmed.queries + len(written))
        service.await_scored(alarmed.queries + len(written))  # the last lines too, since a stop reads no more
        assert [(one["number"], one["current"]) for one in service.listed("models")] == [
            (1, False),
            (2, True),
        ]
        service.wait(lambda: tunnels_in_cases(service) == sorted(drifting.TUNNELS), "what leaked before")
        rescored = [event.id for event in service.events("opened") if event.case.origin == "rescored"]
        assert service.events("model swapped")[0].id < min(rescored)
        missed = {one["domain"] for one in alarmed.reviews} & set(drifting.TUNNELS)
        assert not [one for one in service.listed("cases", "--waiting") if missed & set(one["domains"])]
        assert service.shell("models", "rollback") == "version 1 is the current model\n"
        assert service.stop() == 0
        assert service.status().counts["scored"] == alarmed.queries + len(written)
        assert service.status().version == 1


def test_broken_input_causes_no_retraining_until_a_person_asks(alarmed, tmp_path):
    shutil.copytree(alarmed.service.state, tmp_path / "state")
    append(tmp_path / "dns.csv", ["example.com"], start=SIXTH_DAY)
    append(tmp_path / "dns.csv", ["example.com"] * 500, client="", start=SIXTH_DAY)
    with stepped(tmp_path, follow=[tmp_path / "dns.csv"]) as service:
        service.wait(lambda: "lost or damaged" in "".join(service.status().problems))
        label_reviews(service, alarmed.reviews)
        service.wait(lambda: service.events("drift confirmed"))
        for _ in range(3):
            service.step()
        assert service.status().standing == "drift"
        assert "retraining waits until the input is sound" in service.status().waiting_for
        assert "retraining on" not in service.log()
        assert "being fitted" in service.shell("models", "retrain")


def test_kills_during_training_and_swap_leave_every_label_and_a_whole_model(alarmed, tmp_path):
    shutil.copytree(alarmed.service.state, tmp_path / "state")
    rng = random.Random(4)
    with running(tmp_path) as service:
        labelled = label_reviews(service, alarmed.reviews)
        trainers = service.wait(lambda: children(service))
        time.sleep(rng.uniform(0, 3))
    with running(tmp_path) as service:
        service.wait(lambda: not any(map(is_alive, trainers)), "the orphan's end")
        service.wait(lambda: children(service))
        service.wait(lambda: "model swapped" in service.log())  # said before it is stored
        time.sleep(rng.uniform(0, 0.05))
    with running(tmp_path) as service:
        service.wait(lambda: service.events("model swapped"), "the swap, which the kill may have undone")
        service.wait(lambda: tunnels_in_cases(service) == sorted(drifting.TUNNELS), "what leaked before")
        assert service.stop() == 0
        assert tunnels_in_cases(service) == sorted(drifting.TUNNELS)
        assert {one.subject for one in service.read(labels.after, 0)} == labelled
        assert service.read(models.current).number == 2
        assert service.read(models.load, 2).checksum
        assert len(service.events("model swapped")) == len(service.events("drift confirmed")) == 1


def test_kills_at_random_moments_leave_no_gap_and_no_doubled_case(tmp_path):
    rng = random.Random(5)
    log = tmp_path / "dns.csv"
    start = time.time()
    domains = []
    slow = tunnel_names("slowleak7.com", 20)  # four a turn, which open no case by themselves
    seen = set()
    acknowledged = set()
    for turn in range(5):
        with running(
            tmp_path, "--follow", log, settings=f"checkpoint_seconds = {rng.choice([0.3, 60])}"
        ) as service:
            assert seen <= {case.id for case in service.cases()}
            assert acknowledged == {label.subject for label in service.read(labels.after, 0)}
            append(log, slow[4 * turn : 4 * turn + 4], "10.0.9.9", start + turn * 600)
            for _ in range(rng.randint(2, 12)):
                domains.append(f"leak{len(domains)}.com")
                append(
                    log,
                    tunnel_names(domains[-1]),
                    f"10.0.0.{len(domains)}",
                    start + turn * 600 + len(domains),
                )
                time.sleep(rng.uniform(0, 0.3))
            seen = {case.id for case in service.cases()}
            if unlabelled := sorted(seen - acknowledged)[:1] * (len(acknowledged) < 2):
                service.shell("label", *unlabelled, "exfil")
                acknowledged |= set(unlabelled)
    with running(tmp_path, "--follow", log) as service:
        service.await_scored(30 * len(domains) + len(slow))
        assert service.stop() == 0
        assert service.status().counts["scored"] == 30 * len(domains) + len(slow)
        found = sorted((*case.domains, case.queries) for case in service.cases())
        assert found == sorted([("slowleak7.com", len(slow)), *((domain, 30) for domain in domains)])
        assert len(service.events("opened")) == len(found)
        assert acknowledged
