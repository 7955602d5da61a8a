"""`exfilwatch move`: a SQLite store into PostgreSQL."""

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError


def move(state: options.State, config: options.Config = None) -> None:
    """Move a stopped appliance's store to the empty PostgreSQL database in the setting `database`."""
    from exfilwatch.appliance import settings
    from exfilwatch.appliance.service.state_folder import locked
    from exfilwatch.appliance.store import to_postgres
    from exfilwatch.appliance.store.database import FILE_NAME

    url = settings.load(config).database
    if not url:
        raise InputError("setting database: give PostgreSQL's URL there, or in EXFILWATCH_DATABASE")
    path = state / FILE_NAME
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{state}: holds no {FILE_NAME} to move, or an empty one")
    with locked(state):
        rows, name = to_postgres.move(state, url.get_secret_value())
    print(f"Moved {rows:,} rows to {name}. Run the service with the same `database` from now on.")
    print(f"The old store is kept as {state / to_postgres.MOVED_NAME}.")
