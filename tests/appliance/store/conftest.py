import pytest

from exfilwatch.appliance.store.database import Database


@pytest.fixture
def database(tmp_path):
    made = Database.create(tmp_path)
    yield made
    made.close()


@pytest.fixture
def connection(database):
    with database.writing() as opened:
        yield opened
