"""A search of a fleet, through real NATS servers with the shipped permissions."""

import time
from contextlib import ExitStack, closing

import pytest

from exfilwatch.appliance.archive import relay
from exfilwatch.appliance.archive.hunt import Hunt
from exfilwatch.appliance.archive.search import Search
from exfilwatch.appliance.fleet.hub.overview import Overview
from exfilwatch.appliance.fleet.hub.site_searches import SiteSearches
from exfilwatch.appliance.fleet.sensor.sensor import Sensor
from exfilwatch.appliance.fleet.transport.link import Link
from exfilwatch.appliance.settings import Settings
from exfilwatch.sensor.batch import Batch, Query
from support.archive import hunted
from support.fleet import link_settings
from support.fleet_servers import nats_cluster, wait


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
