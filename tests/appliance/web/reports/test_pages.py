"""Each report, written by its command from hostile names and opened in a real browser."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.image import imread

from exfilwatch.appliance.web.charts.canvas import LIGHT, Theme
from exfilwatch.appliance.web.reports.study import study_page
from exfilwatch.datasets.writers.files import write_table
from exfilwatch.sensor.batch import EXFIL, Batch, Query
from support.commands import refusal, run
from support.studies import made_up_study
from support.windows import network

DOMAIN = "<script>{{7*7}}[red].com"
CLIENT = "<img/src=x/onerror=alert`1`>"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traffic")
    rng = np.random.default_rng(0)
    tunnel = Batch.from_queries(
        Query(network().midnight(2) + n, CLIENT, rf"\027[2J.{rng.bytes(30).hex()}.{DOMAIN}", 16, label=EXFIL)
        for n in range(600)
    )
    write_table(folder / "before.tsv", [network().day(1)])
    write_table(folder / "<b>after.tsv", [Batch.join([network().day(2), tunnel]).in_time_order()])
    return folder / "before.tsv", folder / "<b>after.tsv"


def output_of(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read(browser, path):
    """The page's text, having checked that it stands alone, draws its charts and fits a phone."""
    page = browser.new_page(viewport={"width": 390, "height": 800})
    requests = []
    complaints = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())
    assert (requests, complaints) == ([path.as_uri()], [])
    assert page.locator("script, b, a, img:not([src^='data:'])").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    return page.inner_text("body")


@pytest.mark.system
def test_the_drift_page_leads_with_the_diagnosis(files, browser, tmp_path):
    printed = output_of("drift", *files, "--report", tmp_path / "out.html")
    text = read(browser, tmp_path / "out.html")
    assert (
        text.index("<b>after.tsv")
        < text.index("Label drift")
        < text.index(DOMAIN)
        < text.index("Effect size")
    )
    assert CLIENT in text
    assert f"(see {DOMAIN} from {CLIENT})" in " ".join(printed.split())
    assert "\x1b" not in printed + text


@pytest.mark.system
def test_the_replay_page_shows_the_case(files, browser, tmp_path):
    printed = output_of("replay", files[1], "--json", "--report", tmp_path / "out.html")
    text = read(browser, tmp_path / "out.html")
    assert printed == output_of("replay", files[1], "--json")
    assert all(json.loads(line)["id"] in text for line in printed.splitlines())
    assert text.index(CLIENT) < text.index(DOMAIN) < text.index("Timeline")


@pytest.mark.system
def test_the_evaluation_page_gives_the_same_counts_as_json(files, browser, tmp_path):
    found = json.loads(output_of("evaluate", files[1], "--json", "--report", tmp_path / "out.html"))
    recall = found["overall"]["forest"]["per_query"]["recall"]
    assert f"flagged {recall['part']} of 600 exfil queries" in read(browser, tmp_path / "out.html")


@pytest.mark.parametrize(("command", "said"), [("replay", "means nothing"), ("drift", "holds no queries")])
@pytest.mark.system
def test_a_page_of_no_queries_does_not_reassure(command, said, browser, tmp_path):
    empty = tmp_path / "empty.csv"
    empty.write_text("ts,client,qname\n")
    inputs = [empty, empty] if command == "drift" else [empty]
    output_of(command, *inputs, "--report", tmp_path / "out.html")
    assert said in read(browser, tmp_path / "out.html")


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        ({}, "Recall recovered 1 day after the drift"),
        ({"recovers": False}, "Recall did not recover"),
        ({"drift_day": 7, "published": False}, "No drift, and 0 false alarms"),
    ],
)
@pytest.mark.system
def test_the_study_page_leads_with_the_outcome(shape, said, browser, tmp_path):
    (tmp_path / "out.html").write_bytes(study_page(made_up_study(**shape, message=DOMAIN)))
    text = read(browser, tmp_path / "out.html")
    assert text.index(said) < text.index("simulated") < text.index("Day by day")
    assert (DOMAIN in text) == ("As published" in text) == ("published" not in shape)


@pytest.mark.system
def test_a_page_and_its_charts_turn_dark_on_screen_but_not_in_print(browser, tmp_path):
    (tmp_path / "out.html").write_bytes(study_page(made_up_study()))
    page = browser.new_page(color_scheme="dark")
    page.goto((tmp_path / "out.html").as_uri())

    def colours():
        pixels = imread(io.BytesIO(page.locator("img").screenshot()))
        return {to_hex(colour) for colour in np.unique(pixels.reshape(-1, pixels.shape[-1]), axis=0)}

    assert {Theme(dark=True).paper, Theme(dark=True).blue} <= colours()
    page.emulate_media(media="print")
    assert {LIGHT.paper, LIGHT.blue} <= colours()


def test_drift_prints_one_object_with_the_most_shifted_feature_first(files):
    found = json.loads(output_of("drift", *files, "--json"))
    assert 0 <= found["score"] < 0.25
    assert found["features"][0] == max(found["features"], key=lambda feature: feature["effect"])


def test_a_report_never_replaces_an_input_and_a_failure_leaves_the_old_one(files, tmp_path):
    assert "also an input" in refusal("drift", *files, "--report", files[0])
    (tmp_path / "out.html").write_text("old")
    assert "missing.pcap" in refusal(
        "drift", files[0], tmp_path / "missing.pcap", "--report", tmp_path / "out.html"
    )
    assert (tmp_path / "out.html").read_text() == "old"


@pytest.mark.process
def test_replay_without_a_report_imports_none_of_this(files):
    code = "import sys, exfilwatch.appliance.cli.main as m; m.app(standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, "replay", files[0]], capture_output=True, text=True, check=True
    )
    unwanted = {
        "matplotlib",
        "jinja2",
        "sklearn",
        "exfilwatch.detector.drift.diagnosis.timeline",
        "exfilwatch.appliance.web.reports",
    }
    assert not unwanted & set(loaded.stdout.split())
