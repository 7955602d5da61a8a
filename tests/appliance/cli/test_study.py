import json
import re

import pytest

from support.commands import refusal, run


def test_the_demo_shows_the_model_go_blind_and_recover():
    done = run("demo")
    days = re.findall(r"^Day \d+ +(\d+)% caught, +(\d+)% without", done.stdout, re.MULTILINE)
    assert (days[0], days[4], days[-1]) == (("100", "100"), ("0", "0"), ("100", "0")), done.stderr
    assert "Model swapped" in done.stdout


def test_the_whole_study_meets_its_targets_and_draws_them(tmp_path):
    figure, report = tmp_path / "study.png", tmp_path / "study.html"
    done = run("study", "--json", "--attack-share", "0.001", "--figure", figure, "--report", report)
    found = json.loads(done.stdout)
    assert found["false_alarms"] <= 1 and found["first_alarm_day"] <= 42 and found["recovered_day"] <= 43
    assert found["recall_static"] < 0.5 < 0.95 <= min(found["recall_before"], found["recall_retrained"])
    assert found["labels"] <= 30 and found["false_positive_rate"] < 1e-4
    published = found["published"]
    assert published["confirmed_day"] == 41
    assert (
        published["recall_static"]
        < 0.1
        < 0.95
        <= min(published["recall_before"], published["recall_retrained"])
    )
    assert figure.read_bytes().startswith(b"\x89PNG") and b"image/svg+xml" in report.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--after", "missing.pcap"], "missing.pcap"), (["--figure", "study.pdf"], "ends in .png")],
)
def test_bad_input_is_refused_before_the_study_starts(arguments, cause):
    assert cause in refusal("study", *arguments)
