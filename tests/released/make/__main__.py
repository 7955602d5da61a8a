"""Makes the fixtures of release 0.1.0 with that release's own code, from simulated traffic.

These scripts import the modules of commit 4dad8ec, and so run only against that commit:

    git worktree add ../exfilwatch-0.1.0 4dad8ec
    python3 -m venv ../exfilwatch-0.1.0/.venv
    ../exfilwatch-0.1.0/.venv/bin/pip install -c ../exfilwatch-0.1.0/constraints.txt ../exfilwatch-0.1.0 httpx
    sudo ../exfilwatch-0.1.0/.venv/bin/python tests/released/make tests/released/0.1.0

The store and the checkpoint record absolute paths. So the service runs in two folders under /var, which
the script makes and then removes. Seeds, secrets and the times of labels differ from run to run.

Never make a release's fixtures again to get a test to pass: users hold files just like these.
"""

import json
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from contents import api_answers, checkpoint_contents, model_scores, store_contents
from fleet import make_fleet
from operation import LOG, PASSWORD, STATE, make_state
from story import first_model

from exfilwatch.appliance.store import models
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.model import STARTER, Model


def write_json(path, value):
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def make(target):
    first, base = first_model()
    token = make_state(first, base)
    database = Database.open(STATE)
    store = store_contents(database)
    api = api_answers(database, token, store)
    with database.reading() as connection:
        current = models.load(connection, 2)
    database.close()
    shutil.copytree(STATE, target / "state", ignore=shutil.ignore_patterns("lock"))
    shutil.copy(LOG, target / LOG.name)
    (target / "first.model").write_bytes(first.to_bytes())
    (target / "shipped.model").write_bytes(STARTER.read_bytes())
    write_json(target / "shipped.json", model_scores(Model.load()))
    expected = {
        "password": PASSWORD,
        "token": token,
        "log": str(LOG),
        "store": store,
        "api": api,
        "models": model_scores(first, current),
        "checkpoint": checkpoint_contents(current),
        "fleet": make_fleet(target / "fleet", first),
    }
    write_json(target / "expected.json", expected)


if __name__ == "__main__":
    with ExitStack() as cleanup:
        cleanup.enter_context(mock.patch("socket.gethostname", return_value="fixture"))  # events.jsonl has it
        for scratch in (STATE, LOG.parent):
            scratch.mkdir()
            cleanup.callback(shutil.rmtree, scratch)
        make(Path(sys.argv[1]))
