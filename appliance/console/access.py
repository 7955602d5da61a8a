"""Who is asking, and whether they may."""

from exfilwatch.appliance.store import users
from exfilwatch.appliance.store.database import Database


def first_link(database: Database, base_url: str) -> str | None:
    """The one-time link that makes the first admin; None once there is a user."""
    with database.writing() as connection:
        secret = users.first_link(connection)
    return secret and f"{base_url.rstrip('/')}/login?link={secret}"
