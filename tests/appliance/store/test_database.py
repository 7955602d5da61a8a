from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from exfilwatch.appliance.store import schema
from exfilwatch.appliance.store.database import Database


def test_migrations_give_the_schema(tmp_path):
    with Database.create(tmp_path).reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
