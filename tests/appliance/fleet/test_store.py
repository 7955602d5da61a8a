"""The store on PostgreSQL: the tests that it has on SQLite, and moving there."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import select

from exfilwatch.appliance.store import events, schema, users
from exfilwatch.appliance.store.database import FILE_NAME, Database, StoreError, _completed
from support.commands import run
from support.fleet_servers import PASSWORDS, certify
from support.service import append, exfilwatch, stepped, tunnel_names

ROOT = Path(__file__).parents[3]
USING_THE_STORE = [
    "store",
    "blocking/test_publisher.py",
    "outputs/test_delivery.py",
    "service/jobs/test_case_writer.py",
    "web/console/test_api.py",
    "web/console/test_sign_in.py",
]
OF_THE_SQLITE_FILE = "test_a_folder_that_is_no_store_is_named or test_an_impatient_write"


@pytest.mark.system
def test_the_tests_of_the_store_pass(postgres, tmp_path):
    before = postgres.count_databases()
    paths = [f"tests/appliance/{path}" for path in USING_THE_STORE]
    flags = ["-q", "-p", "support.fleet_store", "-k", f"not ({OF_THE_SQLITE_FILE})", "--basetemp", tmp_path]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "pytest", *flags, *paths],
        cwd=ROOT,
        env=os.environ | {"TEST_POSTGRESQL": postgres.url("postgres"), "PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert postgres.count_databases() - before >= 50
    assert not list(tmp_path.rglob(FILE_NAME))


def contents(database):
    with closing(database), database.reading() as connection:
        tables = schema.metadata.sorted_tables
        return {one.name: connection.execute(select(one).order_by(*one.primary_key)).all() for one in tables}


@pytest.mark.system
def test_a_move_takes_every_row_and_the_service_goes_on_there(postgres, tmp_path):
    url = postgres.new_database()
    log = tmp_path / "dns.csv"
    state = tmp_path / "state"
    environment = {"EXFILWATCH_DATABASE": url}
    append(log, tunnel_names("leak.com"))
    with stepped(tmp_path, follow=[log]) as service:
        case = service.await_case("leak.com")
        for command in [("label", case.id, "exfil"), ("allow", "example.org"), ("block", case.id)]:
            service.shell(*command)
        assert "another exfilwatch is running" in run("move", "--state", state, env=environment).stderr
        service.stop()
        with service.database.writing() as connection:
            users.add(connection, "ana", "admin", "test")
            events.add(connection, "diagnosis", 0, "deleted when it was old")
            deleted = events.last_id(connection)
            connection.execute(schema.events.delete().where(schema.events.c.id == deleted))
    before = contents(Database.open(state))

    done = run("move", "--state", state, env=environment)
    assert done.returncode == 0, done.stderr
    assert PASSWORDS["exfilwatch"] not in done.stdout, done.stderr
    assert contents(Database(url)) == before
    assert all(before[name] for name in ("labels", "blocks", "users"))

    append(log, tunnel_names("second.com"), "10.0.0.8")
    with stepped(tmp_path, follow=[log], settings=f"database = '{url}'") as service:
        service.shell("label", service.await_case("second.com").id, "exfil")
        assert len(service.cases()) == 2
        assert service.events("opened")[-1].id > deleted

    forgotten = exfilwatch("run", "--state", state)
    assert forgotten.returncode == 2
    assert "setting database" in forgotten.stderr
    assert not (state / FILE_NAME).exists()

    (state / f"{FILE_NAME}.moved").rename(state / FILE_NAME)
    again = run("move", "--state", state, env=environment)
    assert again.returncode == 2
    assert "is in use already" in again.stderr
    assert (state / FILE_NAME).exists()


@pytest.mark.system
@pytest.mark.parametrize("fault", ["password", "authority", "no TLS"])
def test_a_wrong_connection_is_refused_without_the_password(postgres, tmp_path, fault):
    right, wrong = {
        "password": (PASSWORDS["exfilwatch"], PASSWORDS["exfilwatch"] + "x"),
        "authority": (str(postgres.ca_file), str(certify(tmp_path))),
        "no TLS": ("verify-full", f"disable&password={PASSWORDS['exfilwatch']}"),
    }[fault]
    with pytest.raises(StoreError) as refusal:
        Database.create(tmp_path, postgres.url("postgres").replace(right, wrong))
    assert PASSWORDS["exfilwatch"] not in str(refusal.value)


@pytest.mark.system
def test_a_user_who_may_make_no_tables_is_told_so_in_one_line(postgres, tmp_path):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE ROLE guest")
    with pytest.raises(StoreError, match=r"permission denied .* make this user the database's owner$"):
        Database.create(tmp_path, f"{url}&options=-c%20role%3Dguest")


def test_another_machine_must_show_a_certificate_by_default():
    assert _completed("postgresql://db.example.net/x").query["sslmode"] == "verify-full"
    assert _completed("postgresql://db.example.net/x?sslmode=require").query["sslmode"] == "require"
