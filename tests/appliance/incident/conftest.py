from contextlib import closing

import pytest

from exfilwatch.appliance.store.database import Database
from support.incident import Desk


@pytest.fixture
def desk(tmp_path):
    with closing(Database.create(tmp_path)) as database:
        yield Desk(database, tmp_path)
