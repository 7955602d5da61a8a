"""The Allow-list, Blocks, Users and Audit log pages."""

from fastapi import APIRouter, Request, Response

from exfilwatch.appliance.store import allowed, audit, blocks, indicators, users
from exfilwatch.appliance.web.console import rendering
from exfilwatch.appliance.web.console.access import ADMIN, Store
from exfilwatch.appliance.web.console.api.accounts import Before
from exfilwatch.appliance.web.console.api.shapes import Word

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
        return rendering.page(
            request,
            connection,
            "blocks.html",
            blocks=[(block, blocks.progress(block, zone)) for block in listed],
            lifted=sorted(set(zone.names) - {block.name for block in listed}) if zone else [],
            zone=zone,
            indicators=indicators.every(connection),
        )


@router.get("/users", dependencies=[ADMIN])
def users_page(request: Request, database: Store) -> Response:
    with database.reading() as connection:
        listed = users.listed(connection)
        tokens = users.tokens(connection)
        links = users.links(connection)
        return rendering.page(request, connection, "users.html", users=listed, tokens=tokens, links=links)


@router.get("/audit", dependencies=[ADMIN])
def audit_page(request: Request, database: Store, before: Before = None, q: Word = "") -> Response:
    with database.reading() as connection:
        entries = audit.latest(connection, _AUDITED + 1, before, q)
        return rendering.page(
            request,
            connection,
            "audit.html",
            entries=entries[:_AUDITED],
            has_more=len(entries) > _AUDITED,
            before=before,
            q=q,
        )
