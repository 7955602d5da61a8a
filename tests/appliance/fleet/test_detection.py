"""A fleet finds what one appliance finds, and learns as one."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.fleet.sensor.partitioner import partition_of
from exfilwatch.appliance.store import models
from exfilwatch.appliance.store.database import Database
from exfilwatch.datasets.writers.files import write_table
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch
from exfilwatch.trainer.loop.ports import Version
from support import drifting
from support.commands import EXFILWATCH, replayed
from support.console import Console, chromium, tab
from support.fleet import PARTITIONS, fleet_in
from support.fleet_traffic import by_site, essence, traffic


def tables(folder, batch):
    files = {site: folder / f"{site}.csv" for site in by_site(batch)}
    for site, part in by_site(batch).items():
        write_table(files[site], [part])
    return files


@pytest.mark.system
def test_two_sensors_and_two_workers_open_the_cases_of_one_replay(postgres, tmp_path):
    files = tables(tmp_path, traffic())
    expected = essence(replayed(*files.values()))
    with fleet_in(tmp_path, postgres.new_database()) as fleet:
        hub = fleet.start_hub()
        fleet.send(files)  # before any worker runs, so that the sites' days are scored side by side
        fleet.start_workers("worker1", "worker2")
        fleet.await_scored(len(traffic()))
        fleet.wait(lambda: essence(hub.listed("cases")) == expected, f"the cases {expected}")
        assert essence(hub.listed("cases")) == expected
        assert len(expected) >= 4
        assert {client.partition("@")[2] for case in hub.cases() for client in case.clients} == set(files)
        fleet.await_shared(2)
        assert all(
            f"worker     {one.name}: partitions" in hub.shell("status") for one in hub.status().fleet.workers
        )


@pytest.mark.quality
def test_its_stages_score_as_well_on_the_public_captures(shared):
    def score(*command):
        script = shared / "traffic" / "score"
        environment = {"PYTHONPATH": str(Path(__file__).parents[2])}
        arguments = [sys.executable, script, shared / "traffic" / "check", *command]
        done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    alone = score(*EXFILWATCH)
    fleet = score(sys.executable, "-P", "-m", "support.fleet_replay")
    assert fleet["caught"] >= alone["caught"] > 0
    assert all(
        fleet[worse] <= alone[worse]
        for worse in ("false_domains", "hard_flagged", "median_names_before_case")
    )


@pytest.mark.system
def test_labels_in_the_console_lead_to_a_swap_on_every_worker(postgres, tmp_path):
    url = postgres.new_database()
    days = Batch.join([*map(drifting.day, range(drifting.QUIET_DAYS + 1))])
    with closing(Database.create(tmp_path, url)) as database, database.writing() as connection:
        models.add(connection, Version(1, None, 0, "the first model"), drifting.unsure_model())

    def versions():
        return [worker.version for worker in fleet.hub.status().fleet.workers]

    def label_waiting(analyst, *verdicts):
        truth = [
            {"subject": one["id"], "verdict": "exfil" if one["domain"] in drifting.TUNNELS else "benign"}
            for one in hub.listed("reviews")
        ]
        labels = [one for verdict in verdicts for one in truth if one["verdict"] == verdict]
        assert {one["verdict"] for one in labels} == set(verdicts)
        assert analyst.post("/api/labels", json=labels).status_code == 201

    def flagged_by_workers_and_by_version(day, version):
        """Of tunnels to new domains, which fall in every partition."""
        sent = drifting.tunnels(day, [f"new{day}x{at}.com" for at in range(16)]).in_time_order()
        assert len(set(partition_of(sent, PARTITIONS))) == PARTITIONS
        before = Counter(fleet.hub.status().counts)
        fleet.send(tables(tmp_path, sent))
        fleet.await_scored(before["scored"] + len(sent))
        alone = Pipeline(fleet.hub.read(models.load, version))
        list(alone.run([sent]))
        return fleet.hub.status().counts["flagged"] - before["flagged"], alone.counts()["flagged"]

    with fleet_in(tmp_path, url) as fleet, chromium() as browser:
        hub = fleet.start_hub()
        fleet.start_workers("worker1", "worker2")
        fleet.await_shared(2)  # first, since queries that wait for a worker raise no alarm
        write_table(tmp_path / "days.csv", [days])
        fleet.send({"paris": tmp_path / "days.csv"})
        fleet.await_scored(len(days))
        assert hub.status().standing == "alarm"
        assert versions() == [1, 1]

        console = Console(hub.database, hub.url)
        analyst = console.user()
        label_waiting(analyst, "exfil")
        fleet.wait(lambda: hub.events("drift confirmed"), "drift")
        # The lookalikes that those labels brought up, and the rest, with no retraining between the two.
        label_waiting(analyst, "exfil", "benign")
        fleet.wait(lambda: versions() == [2, 2], "the swap")
        swapped, expected = flagged_by_workers_and_by_version(drifting.QUIET_DAYS + 1, 2)
        assert swapped == expected

        with tab(browser, console.pass_of("ana", "analyst")) as page:
            page.goto(f"{hub.url}/health")
            expect(page.locator("#workers tbody td:last-child")).to_have_text(["2", "2"])
            expect(page.locator("#sites tbody strong")).to_have_text(["oslo", "paris"])

        hub.shell("models", "rollback")
        fleet.wait(lambda: versions() == [1, 1], "the rollback")
        rolled_back, expected = flagged_by_workers_and_by_version(drifting.QUIET_DAYS + 2, 1)
        assert rolled_back == expected < swapped / 2
