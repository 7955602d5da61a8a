"""A search of a fleet, through real NATS servers with the shipped permissions."""

import time
from contextlib import ExitStack, closing

import pytest

from exfilwatch.appliance.archive.searching import relay
from exfilwatch.appliance.archive.searching.hunt import Hunt
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.fleet.hub.overview import Overview
from exfilwatch.appliance.fleet.hub.site_searches import SiteSearches
from exfilwatch.appliance.fleet.sensor.sensor import Sensor
from exfilwatch.appliance.fleet.transport.link import Link
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import context
from exfilwatch.sensor.batch import Batch, Query
from support.archive import hunted
from support.fleet import fleet_in, link_settings
from support.fleet_servers import nats_cluster, wait
from support.incident import KEY, carrying
from support.service import append

WHOLE_KEY = {"kind": "private key", "bytes": len(KEY), "tool": None, "partial": False, "guess": False}


@pytest.mark.system
def test_a_search_covers_every_site_and_names_those_that_do_not_answer(tmp_path):
    now = time.time()
    sizes = {"paris": 20_000, "oslo": 3}  # the first needs several messages
    with nats_cluster(tmp_path / "nats") as nats, ExitStack() as stack:
        link = stack.enter_context(closing(Link(link_settings(nats, "fleet"))))
        overview = Overview(link)
        searches = SiteSearches(link, overview.sensors, lambda: list(sizes))
        stack.enter_context(relay.serving(tmp_path, searches.ask))
        sensors = {}
        for site, size in sizes.items():
            settings = Settings(fleet=link_settings(nats, site, site=site))
            sensors[site] = stack.enter_context(Sensor(tmp_path / site, settings))
            queries = (Query(now, "10.0.0.1", f"n{at}.{site}.example.com") for at in range(size))
            sensors[site].archive.add(Batch.from_queries(queries), is_of_log=True)
            sensors[site].archive.keeper.writer.flush()
        hunt = hunted(tmp_path, domain="example.com")
        wait(lambda: hunt.hosts().coverage.sites == ("oslo", "paris"), "both sites")
        wait(lambda: len(overview.sensors()) == 2, "their heartbeats")

        hosts = [(one.name, one.queries, one.score) for one in hunt.hosts().found]
        assert hosts == [("10.0.0.1@paris", 20_000, None), ("10.0.0.1@oslo", 3, None)]
        assert [step.queries for step in hunt.timeline().found] == [20_003]
        assert [one.queries for one in hunt.domains().found] == [20_003]
        hosts, domains, steps = hunt.overview(3600, 10).found
        assert (len(hosts), domains[0].queries, steps[0].queries) == (2, 20_003, 20_003)
        assert len(hunt.batch().found.batch) == 20_003
        channel = Search.of_channel("10.0.0.1@oslo", "example.com")
        batch = Hunt(tmp_path, channel).batch().found.batch
        assert [query.client for query in batch.to_queries()] == ["10.0.0.1@oslo"] * 3

        searches.send_cases({"case": channel})
        wait((tmp_path / "oslo" / "cases.msgpack").exists, "the list of cases")
        sensors["oslo"].archive.keeper.upkeep.tidy(now + 40 * 86_400)
        sensors["paris"].__exit__()
        wait(lambda: "stopped" in [one.state for one in overview.sensors()], "the stop")
        answer = hunt.queries()
        assert [query.client for query in answer.found] == ["10.0.0.1@oslo"] * 3
        assert answer.coverage.warnings == ["Site paris did not answer, so its queries are missing."]


@pytest.mark.system
def test_a_payload_and_a_fellow_come_from_the_archives_of_live_sensors(postgres, tmp_path):
    logs = {site: tmp_path / f"{site}.csv" for site in ("paris", "oslo")}
    for log in logs.values():
        append(log, ["www.example.com"])
    with fleet_in(tmp_path, postgres.new_database()) as fleet:
        hub = fleet.start_hub()
        fleet.start_workers("worker")
        for site, log in logs.items():
            fleet.start_sensor(site, site, "--follow", log)
        fleet.wait(lambda: fleet.scored() == 2, "both sites' first queries")
        fleet.wait(lambda: len(hub.status().fleet.sensors) == 2, "their heartbeats")
        append(logs["oslo"], ["8152.t.leak.com"], "10.0.0.8")
        fleet.wait(lambda: fleet.scored() == 3, "the other host's query")  # a domain's hosts are counted once
        append(logs["paris"], carrying(KEY, "t.leak.com"), "10.0.0.7")

        def examined():
            return [case for case in hub.cases() if case.fellows and case.payloads[:1] == [WHOLE_KEY]]

        (case,) = fleet.wait(examined, "the whole key, and the other host")
        assert (case.severity, case.clients) == ("critical", ["10.0.0.7@paris", "10.0.0.8@oslo"])
        hub.shell("export", case.id, "--extract", tmp_path / "stolen")
        assert [path.read_bytes() for path in (tmp_path / "stolen").iterdir()] == [KEY]
        history = fleet.wait(lambda: hub.read(context.histories, ["leak.com"]), "the domain's history")
        assert history["leak.com"].hosts == 2
