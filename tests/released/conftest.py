"""What release 0.1.0 stored, and its own account of that in `expected.json`. See `make/`.

`shipped.model` is that release's detector/data/starter.model, and `shipped.json` has its scores.
"""

import json
import shutil
from pathlib import Path

import pytest

from exfilwatch.appliance.store import models
from exfilwatch.appliance.store.database import Database

FIXTURES = Path(__file__).parent / "0.1.0"


@pytest.fixture(scope="session")
def expected():
    return json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture
def released(tmp_path):
    """A copy of the fixtures, since opening a store or a spool may change it."""
    return shutil.copytree(FIXTURES, tmp_path / "released")


@pytest.fixture
def database(released):
    """The release's store, brought up to date."""
    migrated = Database.create(released / "state")
    yield migrated
    migrated.close()


@pytest.fixture
def connection(database):
    with database.reading() as reading:
        yield reading


@pytest.fixture
def current_model(connection):
    return models.load(connection, models.current(connection).number)


@pytest.fixture(scope="session")
def assert_holds():
    """Asserts that a value holds all that the release recorded. A record may have gained fields since."""

    def check(found, recorded):
        assert _narrowed(found, recorded) == recorded

    return check


def _narrowed(found, recorded):
    """`found` as dictionaries and lists, with only the fields that `recorded` has."""
    if isinstance(recorded, dict) and found is not None:
        if isinstance(found, dict):
            return {name: _narrowed(found[name], recorded[name]) for name in recorded if name in found}
        return {name: _narrowed(getattr(found, name), recorded[name]) for name in recorded}
    if isinstance(recorded, list) and isinstance(found, list | tuple) and len(found) == len(recorded):
        return [_narrowed(*pair) for pair in zip(found, recorded, strict=True)]
    return found
