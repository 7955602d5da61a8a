import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from exfilwatch.appliance.service.status import metrics
from exfilwatch.appliance.store import deliveries, drift
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.drift.margin_monitor import Reading
from support.outputs import NOW, store_cases, store_status
from support.resolvers import program

TOP = Path(__file__).parents[2]
RULES = TOP / "deploy/prometheus/alerts.yml"


@pytest.fixture
def database(tmp_path):
    with closing(Database.create(tmp_path)) as database:
        yield database


@pytest.fixture
def page(database):
    store_status(database)
    store_cases(database, "a", "b")
    with database.writing() as connection:
        drift.add_reading(connection, Reading(ts=NOW, density=0.02, channels=500, low=0.0, high=0.01))
        deliveries.enrol(connection, ["file", "webhook"])
        deliveries.advance(connection, "file", 2)
        deliveries.fail(connection, "webhook", "Connection refused")
    return metrics.render(database).decode()


def promtool(*arguments, text=None):
    done = subprocess.run([program("promtool"), *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def samples(page):
    found = (sample for family in text_string_to_metric_families(page) for sample in family.samples)
    return {(one.name.removeprefix("exfilwatch_"), *one.labels.values()): one.value for one in found}


@pytest.mark.system
def test_the_page_passes_promtools_lint_and_says_what_is_stored(page):
    promtool("check", "metrics", text=page)
    expected = {
        ("healthy",): 1,
        ("source_dropped_total", "eth1"): 7,
        ("open_cases", "none"): 2,
        ("standing", "alarm"): 1,
        ("standing", "watching"): 0,
        ("margin_density",): 0.02,
        ("output_waiting", "file"): 0,
        ("output_waiting", "webhook"): 2,
        ("output_failing", "webhook"): 1,
    }
    assert expected.items() <= samples(page).items()


def test_a_service_that_never_ran_has_stalled_or_has_a_problem_is_not_healthy(database):
    assert samples(metrics.render(database).decode())["healthy",] == 0
    for changes in ({"written": 0}, {"problems": ["eth1 is silent"]}):
        store_status(database, **changes)
        assert samples(metrics.render(database).decode())["healthy",] == 0


def test_the_rules_name_only_metrics_that_exist_and_the_docs_name_them_all(page):
    existing = {name for name, *_ in samples(page)}
    assert set() < set(re.findall(r"exfilwatch_(\w+)", RULES.read_text())) <= existing
    assert set(re.findall(r"`exfilwatch_(\w+)", (TOP / "docs/outputs.md").read_text())) == existing


@pytest.mark.system
def test_the_rules_are_valid_and_each_fires_only_when_it_should():
    tests = Path(__file__).with_name("alerts_test.yml")
    promtool("check", "config", "--syntax-only", RULES.with_name("prometheus.yml"))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tests)
    assert all(name in tests.read_text() for name in re.findall(r"alert: (\w+)", RULES.read_text()))
