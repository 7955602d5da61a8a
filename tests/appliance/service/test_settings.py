import re
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from exfilwatch.appliance import settings
from exfilwatch.sensor.errors import InputError
from support.commands import spawn

EXAMPLE = Path(__file__).parents[3] / "deploy" / "exfilwatch.toml"


def load(folder, text, **flags):
    (folder / "a.toml").write_text(text)
    return settings.load(folder / "a.toml", **flags)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("retention = 30", "retention: no such setting"),
        ("retention_days = 1", "retention_days: Input should be greater than or equal to 8, not 1"),
        ("listen = '8053'", "listen: give HOST:PORT"),
        ("silence_seconds = nan", "silence_seconds: Input should be a finite number"),
        ("[console]\nhours = 1", "console.hours: no such setting"),
        ("[[thresholds]]\nmeasure = 'spi'\nabove = 1", "thresholds.0: 'spi' is no measure"),
        ("[[thresholds]]\nmeasure = 'psi'", "thresholds.0: give `above`"),
        ("[[thresholds]]\nabove = 1", "thresholds.0.measure: must be given"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(f"a.toml: {message}")):
        load(tmp_path, text)


def test_a_misspelt_variable_is_refused(monkeypatch):
    monkeypatch.setenv("EXFILWATCH_LISTN", "127.0.0.1:1")
    with pytest.raises(InputError, match="EXFILWATCH_LISTN: no such setting"):
        settings.load(None)


def test_flags_win_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch):
    for name, value in {"LISTEN": "b:2", "DAILY_REVIEWS": "2", "OUTPUTS__NOTICES_PER_MINUTE": "2"}.items():
        monkeypatch.setenv(f"EXFILWATCH_{name}", value)
    text = "listen = 'a:1'\ndaily_reviews = 1\nfollow = ['x']\n[outputs]\nnotices_per_minute = 1\nfile = 'y'"
    found = load(tmp_path, text, listen="c:3")
    assert (found.listen, found.daily_reviews, found.outputs.notices_per_minute) == ("c:3", 2, 2)
    assert (found.follow, found.outputs.file) == ([tmp_path / "x"], tmp_path / "y")


@pytest.mark.process
def test_run_refuses_wrong_settings_before_it_makes_anything(tmp_path):
    (tmp_path / "a.toml").write_text("timezone = 'Mars'")
    done = spawn("run", "--state", tmp_path / "state", "--config", tmp_path / "a.toml")
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1
    assert "'Mars'" in done.stderr
    assert not (tmp_path / "state").exists()


def test_the_example_changes_nothing_and_shows_every_setting(tmp_path):
    assert settings.load(EXAMPLE) == settings.load(None)
    text = re.sub(r"^#(?=\S)", "", EXAMPLE.read_text(), flags=re.MULTILINE)
    shown = tomllib.loads(text)
    found = load(tmp_path, text)
    assert set(shown) == set(settings.Settings.model_fields)
    for name, value in found:
        if isinstance(value, BaseModel):
            assert set(shown[name]) == set(type(value).model_fields), name
