import re
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version

import pytest
from typer.main import get_command

from exfilwatch.appliance.cli.main import app
from exfilwatch.appliance.store import database
from exfilwatch.appliance.store.database import Database
from support.commands import refusal, run


def test_help_lists_each_command_once_under_its_task():
    text = run("--help").stdout
    respond = text.partition("\nRespond:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^  (\w+)", respond, re.MULTILINE)[:3] == ["cases", "reviews", "label"]
    listed = re.findall(r"^  ([a-z]+)  +\S", text, re.MULTILINE)
    assert sorted(listed) == sorted(get_command(app).commands)


def test_version_needs_no_command():
    assert run("--version") == (0, f"exfilwatch {version('exfilwatch')}\n", "")


@pytest.mark.process
def test_help_imports_nothing_heavy():
    code = "import sys, exfilwatch.appliance.cli.main as m; m.app(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True)
    assert not {"numpy", "numba", "pydantic", "rich", "sqlalchemy"} & set(done.stdout.split())


def test_a_file_that_is_no_store_is_bad_input(tmp_path):
    (tmp_path / database.FILE_NAME).write_text("something else" * 100)
    assert "file is not a database" in refusal("cases", "--state", tmp_path)


def test_a_locked_store_is_an_outage(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    with closing(Database.create(tmp_path)) as other, other.writing():
        done = run("allow", "example.com", "--state", tmp_path)
    assert done.returncode == 1
    assert done.stderr == f"exfilwatch: {tmp_path / database.FILE_NAME}: database is locked\n"


@pytest.mark.process
def test_a_bug_gives_a_plain_traceback_with_no_local_variables():
    script = (
        "from exfilwatch.appliance.cli.main import app\n"
        "@app.command()\n"
        "def bug(): password = 'hunter' + '2'; raise KeyError\n"
        "app(['bug'])"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.stderr.startswith("Traceback (most recent call last):")
    assert "hunter2" not in done.stderr
