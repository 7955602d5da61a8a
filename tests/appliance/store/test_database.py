from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from exfilwatch.appliance.store import keyvalue, schema
from exfilwatch.appliance.store.database import FILE_NAME, Database, StoreError
from exfilwatch.sensor.errors import InputError


def test_migrations_give_the_schema(connection):
    assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_failed_transaction_leaves_nothing_even_of_one_inside_it(database):
    with pytest.raises(KeyError), database.writing():
        with database.writing() as inner:
            keyvalue.put(inner, "a", 1)
        raise KeyError
    with database.reading() as connection:
        assert keyvalue.get(connection, "a") is None


def test_writers_take_turns(database):
    def count(_):
        with database.writing() as connection:
            keyvalue.put(connection, "count", (keyvalue.get(connection, "count") or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    with database.reading() as connection:
        assert keyvalue.get(connection, "count") == 40


def test_a_schema_from_a_newer_release_is_refused(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="from a newer release"):
        database.migrate()


def test_the_shell_refuses_an_older_schema_as_bad_usage(database, tmp_path):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '0001'"))
    with pytest.raises(InputError, match="has an older schema"):
        Database.open(tmp_path)


def test_a_place_that_can_hold_no_store_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        Database.create(tmp_path / "missing")
    with pytest.raises(InputError, match="unable to open"):
        Database.create(tmp_path, f"sqlite:///{tmp_path}/missing/other.db")


def test_a_folder_that_is_no_store_is_named_and_left_alone(tmp_path):
    with pytest.raises(InputError, match="not a state folder"):
        Database.open(tmp_path)
    (tmp_path / FILE_NAME).write_text("something else" * 100)
    with pytest.raises(InputError, match="file is not a database"):
        Database.create(tmp_path)
    assert (tmp_path / FILE_NAME).read_text() == "something else" * 100


def test_the_shell_finds_a_store_that_the_settings_put_elsewhere(tmp_path):
    with Database.create(tmp_path, f"sqlite:///{tmp_path}/other.db").writing() as connection:
        keyvalue.put(connection, "a", 1)
    with Database.open(tmp_path).reading() as connection:
        assert keyvalue.get(connection, "a") == 1
    assert not (tmp_path / FILE_NAME).exists()


def test_a_wrong_url_is_refused_unquoted_and_is_not_kept(tmp_path):
    Database.create(tmp_path)
    with pytest.raises(InputError, match="setting database") as refusal:
        Database.create(tmp_path, "postgres//me:hunter2@host")
    assert "hunter2" not in str(refusal.value)
    Database.open(tmp_path)


def test_an_impatient_write_leaves_later_ones_patient(database, tmp_path):
    other = Database.open(tmp_path)
    with other.writing(), pytest.raises(StoreError, match="locked"), database.impatient(), database.writing():
        pass
    other.close()
    with database.writing() as connection:
        assert connection.exec_driver_sql("PRAGMA busy_timeout").scalar() == 10_000
