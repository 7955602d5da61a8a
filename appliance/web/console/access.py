"""Who is asking, and whether they may."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated, NamedTuple, get_args

from fastapi import Depends, HTTPException, Request

from exfilwatch.appliance.store import users
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.store.users import Scope

CSRF_HEADER = "X-CSRF-Token"
_SCOPES: tuple[Scope, ...] = get_args(Scope)


class Caller(NamedTuple):
    name: str  # as labels and the audit log give it
    role: Scope
    session: str  # the cookie's secret; empty for a token

    @property
    def csrf(self) -> str:
        return hmac.new(self.session.encode(), b"csrf", hashlib.sha256).hexdigest()


def first_link(database: Database, base_url: str) -> str | None:
    """The one-time link that makes the first admin; None once there is a user."""
    with database.writing() as connection:
        secret = users.first_link(connection)
    return base_url.rstrip("/") + users.link_path(secret) if secret else None


def cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of a host, and a demo may run beside a real console."""
    server = request.scope.get("server")
    port = server[1] if server else 0
    return f"exfilwatch-{port}"


def identify(request: Request) -> Caller | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    with request.app.state.database.reading() as connection:
        if scheme.lower() == "bearer":
            found = users.look_up(connection, "token", token.strip())
            return Caller(users.token_user(found.name), found.scope, "") if found and found.scope else None
        secret = request.cookies.get(cookie_name(request), "")
        session = users.look_up(connection, "session", secret)
        user = users.get(connection, session.name) if session else None
    return Caller(user.name, user.role, secret) if user else None


def is_cross_site(request: Request) -> bool:
    """By headers that a page can't set. A program sends neither, and has no cookie to abuse."""
    site = request.headers.get("Sec-Fetch-Site")
    if site:
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")


def has_csrf_token(request: Request, caller: Caller) -> bool:
    return hmac.compare_digest(request.headers.get(CSRF_HEADER, "").encode(), caller.csrf.encode())


def _needs(role: Scope) -> Callable[[Request], Awaitable[Caller]]:
    async def allowed(request: Request) -> Caller:
        caller: Caller = request.state.caller
        if _SCOPES.index(caller.role) < _SCOPES.index(role):
            raise HTTPException(403, f"only an {role} may do this")
        return caller

    return allowed


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


ANALYST = Depends(_needs("analyst"))
ADMIN = Depends(_needs("admin"))
Analyst = Annotated[Caller, ANALYST]
Admin = Annotated[Caller, ADMIN]
Store = Annotated[Database, Depends(_database)]
