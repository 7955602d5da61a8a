"""Users, tokens and the audit log, which are for admins; and the caller's own session and password."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import Field

from exfilwatch.appliance.store import audit, users
from exfilwatch.appliance.web.console import sign_in
from exfilwatch.appliance.web.console.access import ADMIN, Admin, Analyst, Store
from exfilwatch.appliance.web.console.api.shapes import Done, Given, Shown, Time, Word
from exfilwatch.sensor.errors import InputError

router = APIRouter(tags=["accounts"])

Before = Annotated[int | None, Query(ge=1, lt=1 << 63, description="The id at which the last page ended")]
_LINK = "Give {name} this link. It works once, within a day, and sets their password."


class User(Shown):
    name: str
    role: str
    created: Time
    signed_in: Time | None


class NewRole(Given):
    role: users.Role


class NewUser(Given):
    name: Word
    role: users.Role = "analyst"


class Link(Done):
    path: str  # to follow the console's address


class Token(Shown):
    name: str
    scope: str
    created: Time
    made_by: str


class NewToken(Given):
    name: Word
    scope: users.Scope = "metrics"


class Secret(Done):
    token: str


class NewPassword(Given):
    current: Word
    new: Word
    again: Word | None = Field(None, description="If given, it must be the same as `new`")


class Audited(Shown):
    id: int
    ts: Time
    who: str
    action: str
    detail: str


@router.get("/users", response_model=list[User], dependencies=[ADMIN])
def list_users(database: Store) -> Any:
    with database.reading() as connection:
        return users.listed(connection)


@router.post("/users", status_code=201)
def add_user(database: Store, caller: Admin, given: NewUser) -> Link:
    name = given.name.strip().lower()
    with database.writing() as connection:
        users.add(connection, name, given.role, caller.name)
        return new_link(database, caller, name)


@router.post("/users/{name}/link", status_code=201)
def new_link(database: Store, caller: Admin, name: str) -> Link:
    """With which the user sets a new password."""
    with database.writing() as connection:
        secret = users.new_link(connection, name, caller.name)
    return Link(message=_LINK.format(name=name), path=users.link_path(secret))


@router.delete("/users/{name}/link")
def cancel_link(database: Store, caller: Admin, name: str) -> Done:
    with database.writing() as connection:
        users.cancel_link(connection, name, caller.name)
    return Done(message=f"cancelled the password link of {name}")


@router.patch("/users/{name}")
def set_role(database: Store, caller: Admin, name: str, given: NewRole) -> Done:
    with database.writing() as connection:
        users.set_role(connection, name, given.role, caller.name)
    return Done(message=f"made {name} an {given.role}")


@router.delete("/users/{name}")
def remove_user(database: Store, caller: Admin, name: str) -> Done:
    with database.writing() as connection:
        users.remove(connection, name, caller.name)
    return Done(message=f"removed {name}")


@router.get("/tokens", response_model=list[Token], dependencies=[ADMIN])
def list_tokens(database: Store) -> Any:
    with database.reading() as connection:
        return users.tokens(connection)


@router.post("/tokens", status_code=201)
def add_token(database: Store, caller: Admin, given: NewToken) -> Secret:
    with database.writing() as connection:
        secret = users.new_token(connection, given.name.strip().lower(), given.scope, caller.name)
    return Secret(message="Copy the token now. It is not shown again.", token=secret)


@router.delete("/tokens/{name}")
def revoke_token(database: Store, caller: Admin, name: str) -> Done:
    with database.writing() as connection:
        users.revoke_token(connection, name, caller.name)
    return Done(message=f"revoked {name}")


@router.get("/audit", response_model=list[Audited], dependencies=[ADMIN])
def list_audit(
    database: Store, limit: Annotated[int, Query(ge=1, le=1000)] = 100, before: Before = None, q: Word = ""
) -> Any:
    """Newest first; only those that have every word of `q`."""
    with database.reading() as connection:
        return audit.latest(connection, limit, before, q)


@router.put("/session/password")
def change_password(request: Request, database: Store, caller: Analyst, given: NewPassword) -> Done:
    """The caller's own. It ends all their sessions."""
    if not caller.session:
        raise InputError("a token has no password")
    if given.again not in (None, given.new):
        raise InputError("the two new passwords differ")
    sign_in.check_password(request, database, caller.name, given.current)
    hashed = request.app.state.hasher.to_hash(given.new)
    with database.writing() as connection:
        users.set_password(connection, caller.name, hashed)
    return Done(message="password changed; sign in again")


@router.delete("/session")
def sign_out(database: Store, caller: Analyst) -> Done:
    if not caller.session:
        raise InputError("a token has no session to end; an admin can revoke it, at /api/tokens/NAME")
    with database.writing() as connection:
        users.end_session(connection, caller.session)
    return Done(message="signed out")
