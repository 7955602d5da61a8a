"""The Allow-list, Blocks, Users and Audit log pages."""

from fastapi import APIRouter, Request, Response

from exfilwatch.appliance.store import allowed, audit, blocks, users
from exfilwatch.appliance.web.console import rendering
from exfilwatch.appliance.web.console.access import ADMIN, Store
from exfilwatch.appliance.web.console.api.accounts import Before

router = APIRouter()

_AUDITED = 100


@router.get("/allow-list")
def allow_list_page(request: Request, database: Store) -> Response:
    with database.reading() as connection:
        return rendering.page(request, connection, "allowed.html", entries=allowed.listed(connection))


@router.get("/blocks")
def blocks_page(request: Request, database: Store) -> Response:
    with database.reading() as connection:
        listed = blocks.listed(connection)
        zone = blocks.zone(connection)
        return rendering.page(request, connection, "blocks.html", blocks=listed, zone=zone)


@router.get("/users", dependencies=[ADMIN])
def users_page(request: Request, database: Store) -> Response:
    with database.reading() as connection:
        listed = users.listed(connection)
        tokens = users.tokens(connection)
        return rendering.page(request, connection, "users.html", users=listed, tokens=tokens)


@router.get("/audit", dependencies=[ADMIN])
def audit_page(request: Request, database: Store, before: Before = None) -> Response:
    with database.reading() as connection:
        entries = audit.latest(connection, _AUDITED + 1, before)
        values = {"entries": entries[:_AUDITED], "has_more": len(entries) > _AUDITED, "before": before}
        return rendering.page(request, connection, "audit.html", **values)
