"""The login page: by password, or by a one-time link that sets one. It needs no script and no other file."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from exfilwatch.appliance.store import audit, guide, users
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.console import access, passwords, rendering
from exfilwatch.appliance.web.console.access import Store
from exfilwatch.sensor.errors import InputError

router = APIRouter(include_in_schema=False)

_Field = Annotated[str, Form(max_length=1000)]
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_SPENT = "this link has been used or has expired; an admin can make another"


@router.get("/login")
def login_page(
    request: Request,
    database: Store,
    link: str = "",
    wanted: Annotated[str, Query(alias="next")] = "/",
    changed: bool = False,
) -> Response:
    with database.reading() as connection:
        holder = users.look_up(connection, "pass", link)
    if holder:
        return _admit(request, database, holder.name, "/")
    return _form(database, 200, "", link, "", wanted, changed)


@router.post("/login")
def log_in(
    request: Request,
    database: Store,
    name: _Field = "",
    password: _Field = "",
    again: _Field = "",
    link: _Field = "",
    wanted: _Field = "/",
) -> Response:
    name = name.strip().lower()
    try:
        if link:
            name = _use_link(database, request.app.state.hasher, link, name, password, again)
            request.app.state.attempts.forgive(name)
        else:
            check_password(request, database, name, password)
        return _admit(request, database, name, wanted)
    except InputError as error:
        return _form(database, 400, str(error), link, name, wanted)
    except HTTPException as error:
        response = _form(database, error.status_code, error.detail, link, name, wanted)
        response.headers.update(error.headers or {})
        return response


def check_password(request: Request, database: Database, name: str, password: str) -> None:
    address = _address(request)
    attempts = request.app.state.attempts
    attempts.begin(address, name[:100])
    with database.reading() as connection:
        user = users.get(connection, name)
    if not request.app.state.hasher.matches(user.password if user else None, password):
        if user:  # any other name may be a password typed in the wrong box
            with database.writing() as connection:
                audit.add(connection, name, "wrong password", f"from {address}")
        raise HTTPException(403, "wrong name or password")
    attempts.succeed(address, name)


def _use_link(
    database: Database, hasher: passwords.Hasher, link: str, name: str, password: str, again: str
) -> str:
    """Returns the user's name."""
    with database.reading() as connection:
        if not users.look_up(connection, "link", link):
            raise InputError(_SPENT)
    if password != again:
        raise InputError("the two passwords differ")
    hashed = hasher.to_hash(password)
    with database.writing() as connection:
        found = users.look_up(connection, "link", link)
        if not found:
            raise InputError(_SPENT)
        if not found.name:
            users.add(connection, name, "admin", name)
        users.set_password(connection, found.name or name, hashed)
    return found.name or name


def _admit(request: Request, database: Database, name: str, wanted: str) -> Response:
    settings = request.app.state.settings.console
    seconds = settings.session_hours * 3600
    with database.writing() as connection:
        secret = users.new_session(connection, name, seconds)
        audit.add(connection, name, "signed in", f"from {_address(request)}")
    response = RedirectResponse(wanted if _OWN_PATH.fullmatch(wanted) else "/", 303)
    secure = request.scope["scheme"] == "https"
    response.set_cookie(access.cookie_name(request), secret, int(seconds), httponly=True, secure=secure)
    return response


def _form(
    database: Database, status: int, error: str, link: str, name: str, wanted: str, changed: bool = False
) -> Response:
    with database.reading() as connection:
        found = users.look_up(connection, "link", link)
        has_users = bool(users.listed(connection))
        is_demo = guide.read(connection) is not None
    if link and not found:
        status = 400
        error = _SPENT
    values = {
        "error": error,
        "link": link,
        "found": found,
        "name": name,
        "wanted": wanted,
        "changed": changed,
    }
    return rendering.bare(
        "login.html", status, **values, has_users=has_users, is_demo=is_demo, shortest=passwords.SHORTEST
    )


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
