"""The functions agree with the commands, and refuse bad input."""

import json
import subprocess
import sys
from dataclasses import asdict

import pandas as pd
import pytest

import exfilwatch
from support.commands import run
from support.service import append, tunnel_names

START = 1_800_000_000
ROW = {"ts": START, "client": "10.0.0.1", "qname": "www.example.com"}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("api") / "dns.csv"
    append(path, [f"www.site{number}.com" for number in range(100)], "10.0.0.1", START)
    append(path, [rf"\000a\.b.{name}" for name in tunnel_names("leak.com")], "café-pc", START + 5)
    return path


@pytest.mark.process
def test_importing_the_package_imports_nothing_else_of_ours_and_no_library():
    code = "import sys; before = set(sys.modules); import exfilwatch; print(*set(sys.modules) - before)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in imported if name.split(".")[0] not in sys.stdlib_module_names] == ["exfilwatch"]


def test_every_public_name_is_there_and_a_misspelt_one_is_not():
    assert [getattr(exfilwatch, name).__name__ for name in dir(exfilwatch)] == exfilwatch.__all__
    assert not hasattr(exfilwatch, "scores")


def test_cases_are_those_of_replay_from_a_file_or_from_its_frame(log):
    [printed] = map(json.loads, run("replay", log, "--json").stdout.splitlines())
    for traffic in (log, exfilwatch.read(log)):
        [case] = exfilwatch.cases(traffic).to_dict("records")
        times = {name: case[name].isoformat(timespec="microseconds") for name in ("opened", "first", "last")}
        assert case | times == printed


def test_shuffled_rows_keep_their_places_and_get_the_scores_of_replay(log, tmp_path):
    run("replay", log, "--queries", tmp_path / "out.csv")
    shuffled = exfilwatch.read(log).sample(frac=1, random_state=1).assign(mine=7)
    scored = exfilwatch.score(shuffled, features=True)
    printed = pd.read_csv(tmp_path / "out.csv").loc[shuffled.index]
    pd.testing.assert_frame_equal(scored[shuffled.columns], shuffled)
    assert scored["score"].tolist() == pytest.approx(printed["score"].tolist(), abs=1e-4)
    assert scored["feature_length"].tolist() == printed["length"].tolist()
    assert scored["domain"][0] == "site0.com"


def test_an_evaluation_is_that_of_the_command(log):
    printed = json.loads(run("evaluate", log, "--tunnel", "leak.com", "--json").stdout)
    found = exfilwatch.evaluate(exfilwatch.read(log), tunnels=["leak.com"])
    assert asdict(found.overall["forest"].per_query) == printed["overall"]["forest"]["per_query"]


def test_a_model_is_that_of_the_command(log, tmp_path):
    run("train", log, "--tunnel", "leak.com", "--no-base", "--out", tmp_path / "theirs")
    exfilwatch.train(exfilwatch.read(log), tunnels="leak.com", base=False, out=tmp_path / "ours")
    ours, theirs = (exfilwatch.Model.load(tmp_path / name) for name in ("ours", "theirs"))
    assert ours.checksum == theirs.checksum


def test_settings_apply(log, tmp_path):
    (tmp_path / "settings.toml").write_text('allow = ["leak.com"]')
    assert exfilwatch.cases(log, config=tmp_path / "settings.toml").empty


def test_an_empty_frame_gives_empty_ones_with_the_usual_columns(log):
    empty = exfilwatch.read(log)[:0]
    assert list(exfilwatch.score(empty).columns) == [*empty.columns, "domain", "score"]
    assert list(exfilwatch.cases(empty).columns) == list(exfilwatch.cases(log).columns)


def test_every_column_survives_the_way_to_a_batch_and_back():
    from exfilwatch import frames

    full = {"qtype": 16, "server": "::1", "rcode": "unanswered", "answer_bytes": 9, "process": r"c:\a.exe"}
    frame = frames.from_batch(frames.to_batch(pd.DataFrame([ROW | full | {"label": True}, ROW])))
    assert frame.iloc[0].tolist()[3:] == ["TXT", "::1", "unanswered", 9, r"c:\a.exe", "exfil"]
    assert frame.iloc[1].dropna().index.tolist() == ["ts", "client", "qname", "answer_bytes"]
    pd.testing.assert_frame_equal(frames.from_batch(frames.to_batch(frame)), frame)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("ts", "yesterday"),
        ("ts", None),
        ("qname", None),
        ("qname", "a" * 64 + ".com"),
        ("qtype", "BOGUS"),
        ("answer_bytes", -1),
        ("label", "perhaps"),
    ],
)
def test_a_bad_cell_is_named(column, cell):
    with pytest.raises(exfilwatch.InputError, match=f"row 'x' has .* as its {column}"):
        exfilwatch.score(pd.DataFrame([ROW | {column: cell}], index=["x"]))


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(exfilwatch.InputError, match="lacks client"):
        exfilwatch.cases(pd.DataFrame([ROW]).drop(columns="client"))
    with pytest.raises(exfilwatch.InputError, match="no query is labelled"):
        exfilwatch.train(pd.DataFrame([ROW]))
    with pytest.raises(exfilwatch.InputError, match="no such file"):
        exfilwatch.read(tmp_path / "absent")


def test_a_tunnel_that_covers_nothing_is_a_warning(log):
    with pytest.warns(exfilwatch.InputWarning, match="no query lies under typo.com"):
        exfilwatch.evaluate(exfilwatch.read(log), tunnels="typo.com")
