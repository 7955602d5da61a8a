"""A store that is lost or damaged is never replaced by a new one, nor copied as whole."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from exfilwatch.appliance.blocking import rpz
from exfilwatch.appliance.store.database import FILE_NAME
from exfilwatch.sensor.errors import InputError
from support.commands import refusal, run
from support.service import append, stepped, tunnel_names

PAGE = 4096


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """The folder of a stopped service that has a case, a label and a block."""
    folder = tmp_path_factory.mktemp("used")
    append(folder / "dns.csv", tunnel_names("leak.com"))
    with stepped(folder, follow=[folder / "dns.csv"]) as service:
        case = service.await_case("leak.com")
        service.shell("label", case.id, "exfil")
        service.shell("block", case.id)
        service.wait(lambda: rpz.has_blocks(service.state / rpz.ORIGIN))
        service.stop()
    with closing(sqlite3.connect(service.state / FILE_NAME)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return service.state


@pytest.fixture
def state(used, tmp_path):
    return shutil.copytree(used, tmp_path / "state", ignore=shutil.ignore_patterns("*-wal", "*-shm"))


def remove(path):
    path.unlink()


def empty(path):
    os.truncate(path, 0)


def empty_and_ask_for_the_status(path):
    """Opening an empty file makes it a database with no tables."""
    empty(path)
    assert "is empty" in refusal("status", "--state", path.parent)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def overwrite_labels(path):
    with closing(sqlite3.connect(path)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'labels'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(b"\xff" * PAGE)


@pytest.mark.parametrize("harm", [remove, empty, empty_and_ask_for_the_status, cut_short, overwrite_labels])
def test_a_lost_or_damaged_store_is_refused_and_the_zone_stays(state, tmp_path, harm):
    zone = (state / rpz.ORIGIN).read_bytes()
    harm(state / FILE_NAME)
    for _ in range(2):  # as systemd tries again
        with pytest.raises(InputError, match="restore a backup"), stepped(tmp_path):
            pass
    assert (state / rpz.ORIGIN).read_bytes() == zone


def test_moving_away_what_the_refusal_names_starts_afresh(state, tmp_path):
    remove(state / FILE_NAME)
    with pytest.raises(InputError) as refused, stepped(tmp_path):
        pass
    for name in str(refused.value).partition("move away ")[2].split(", "):
        shutil.move(name, tmp_path)
    with stepped(tmp_path) as service:
        assert service.cases() == []


def test_the_log_of_an_emptied_store_is_kept(tmp_path):
    log = tmp_path / "state" / f"{FILE_NAME}-wal"
    log.parent.mkdir()
    log.write_bytes(b"the latest labels")
    (log.parent / FILE_NAME).touch()
    with pytest.raises(InputError, match="missing or empty"), stepped(tmp_path):
        pass
    assert log.read_bytes() == b"the latest labels"


def test_a_zone_with_blocks_outlives_the_whole_state_folder(tmp_path):
    zone = tmp_path / "resolver.rpz"
    settings = f"blocking.zone_file = '{zone}'"
    rpz.write(zone, ["leak.com"], 0)
    with pytest.raises(InputError, match=f"move away {zone}"), stepped(tmp_path, settings):
        pass
    assert rpz.has_blocks(zone)
    rpz.write(zone, [], 0)
    with stepped(tmp_path, settings) as service:
        assert service.status().is_running


def test_another_database_does_not_take_the_place_of_the_folders_own(state, tmp_path):
    settings = f"database = 'sqlite:///{tmp_path}/other.db'"
    with pytest.raises(InputError, match="exfilwatch move"), stepped(tmp_path, settings):
        pass
    remove(state / FILE_NAME)
    with pytest.raises(InputError, match=r"other\.db: is missing or empty"), stepped(tmp_path, settings):
        pass


def test_a_damaged_store_gives_no_backup(state, tmp_path):
    overwrite_labels(state / FILE_NAME)
    done = run("backup", tmp_path / "copy", "--state", state)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no backup was made" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_a_backup_with_a_damaged_checkpoint_or_model_says_so_and_keeps_the_rest(state, tmp_path):
    cut_short(state / "checkpoint.zip")
    with closing(sqlite3.connect(state / FILE_NAME)) as connection, connection:
        connection.execute("UPDATE versions SET model = substr(model, 1, 1000)")
    done = run("backup", tmp_path / "copy", "--state", state)
    assert (done.returncode, done.stdout) == (1, "")
    assert "checkpoint.zip is damaged" in done.stderr
    assert "model version 1" in done.stderr
    with stepped(tmp_path, state=tmp_path / "copy") as restored:
        assert [case["verdict"] for case in restored.listed("cases")] == ["exfil"]


@pytest.mark.parametrize(("harm", "cause"), [(empty, "an empty one"), (overwrite_labels, "is damaged")])
def test_an_empty_or_damaged_store_is_not_moved(state, tmp_path, harm, cause):
    harm(state / FILE_NAME)
    (tmp_path / "a.toml").write_text(f"database = 'postgresql:///none?host={tmp_path}'")
    assert cause in refusal("move", "--state", state, "--config", tmp_path / "a.toml")
