import json

import pytest

from support.commands import refusal, run


@pytest.mark.quality
def test_the_whole_study_meets_its_targets_and_draws_them(tmp_path):
    figure = tmp_path / "study.png"
    report = tmp_path / "study.html"
    done = run("study", "--json", "--attack-share", "0.001", "--figure", figure, "--report", report)
    found = json.loads(done.stdout)
    assert found["false_alarms"] <= 1
    assert found["first_alarm_day"] <= 42
    assert found["recovered_day"] <= 43
    assert found["recall_static"] < 0.5 < 0.95 <= min(found["recall_before"], found["recall_retrained"])
    assert found["labels"] <= 30
    assert found["false_positive_rate"] < 1e-4
    published = found["published"]
    assert published["confirmed_day"] == 41
    assert (
        published["recall_static"]
        < 0.5
        < 0.95
        <= min(published["recall_before"], published["recall_retrained"])
    )
    assert figure.read_bytes().startswith(b"\x89PNG")
    assert b"image/svg+xml" in report.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--after", "missing.pcap"], "missing.pcap"), (["--figure", "study.pdf"], "ends in .png")],
)
def test_bad_input_is_refused_before_the_study_starts(arguments, cause):
    assert cause in refusal("study", *arguments)
