"""A pytest plugin under which every new store is on PostgreSQL, at the URL in TEST_POSTGRESQL."""

import os

import pytest

from exfilwatch.appliance.store.database import Database
from support.fleet_servers import new_database


@pytest.fixture(autouse=True, scope="session")
def stores_on_postgresql():
    create = Database.create
    urls = {}

    def create_there(state, url=None, traces=()):
        if state not in urls:
            urls[state] = new_database(os.environ["TEST_POSTGRESQL"])
        return create(state, url or urls[state], traces)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Database, "create", create_there)
        yield
