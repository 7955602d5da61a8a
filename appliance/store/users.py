"""Users, and the secrets that stand for them: sessions, API tokens and one-time links.

A secret is 256 random bits, shown once. Only its SHA-256 is kept, so a backup signs nobody in.
"""

import hashlib
import re
import secrets
import time
from typing import Literal, NamedTuple, get_args

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import audit
from exfilwatch.appliance.store.schema import credentials, users
from exfilwatch.sensor.errors import InputError

Role = Literal["analyst", "admin"]
Scope = Literal["metrics", "analyst", "admin"]  # of a token; each may do all that those before it may
Kind = Literal["session", "token", "link", "pass"]

LINK_SECONDS = 86_400.0
_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")


class User(NamedTuple):
    name: str
    role: Role
    password: str | None  # an argon2 hash; None until they have used their link
    created: float
    signed_in: float | None


class Credential(NamedTuple):
    kind: Kind
    name: str  # the user's or the token's; empty in the link that makes the first user
    scope: Scope | None  # of a token
    created: float
    expires: float | None
    made_by: str  # of a token or a link


def get(connection: Connection, name: str) -> User | None:
    if not _NAME.fullmatch(name):
        return None
    row = connection.execute(select(users).where(users.c.name == name)).first()
    return User(*row) if row else None


def listed(connection: Connection) -> list[User]:
    return [User(*row) for row in connection.execute(select(users).order_by(users.c.name))]


def add(connection: Connection, name: str, role: str, who: str) -> None:
    _check_name(name)
    _check_choice(role, Role)
    if get(connection, name):
        raise InputError(f"there is a user {name} already")
    connection.execute(users.insert(), {"name": name, "role": role, "created": time.time()})
    _end(connection, "", "link")
    audit.add(connection, who, "user added", f"{name}, {role}")


def set_role(connection: Connection, name: str, role: str, who: str) -> None:
    _check_choice(role, Role)
    if _known(connection, name).role != role:
        _keep_an_admin(connection, name)
        connection.execute(users.update().where(users.c.name == name).values(role=role))
        _end_links_made_by(connection, name)
        audit.add(connection, who, "role changed", f"{name}, {role}")


def remove(connection: Connection, name: str, who: str) -> None:
    _keep_an_admin(connection, name)
    _end(connection, name, "session", "link", "pass")
    _end_links_made_by(connection, name)
    connection.execute(users.delete().where(users.c.name == name))
    audit.add(connection, who, "user removed", name)


def set_password(connection: Connection, name: str, hashed: str) -> None:
    """It ends the user's sessions and links."""
    connection.execute(users.update().where(users.c.name == name).values(password=hashed))
    _end(connection, name, "session", "link")
    audit.add(connection, name, "password set", "")


def new_link(connection: Connection, name: str, who: str) -> str:
    """With which a user sets their password. It replaces any earlier one."""
    _known(connection, name)
    _end(connection, name, "link")
    audit.add(connection, who, "password link made", name)
    return _issue(connection, "link", name, LINK_SECONDS, made_by=who)


def links(connection: Connection) -> dict[str, Credential]:
    """The password links that still work, by their user's name."""
    works = credentials.c.kind == "link", credentials.c.expires > time.time()
    rows = connection.execute(select(*credentials.c[Credential._fields]).where(*works))
    return {row.name: Credential(*row) for row in rows}


def cancel_link(connection: Connection, name: str, who: str) -> None:
    if not _end(connection, _known(connection, name).name, "link"):
        raise InputError(f"{name} has no password link")
    audit.add(connection, who, "password link cancelled", name)


def first_link(connection: Connection) -> str | None:
    """With which the first admin is made; None once there is a user."""
    if listed(connection):
        return None
    _end(connection, "", "link")
    return _issue(connection, "link", "", LINK_SECONDS)


def link_path(secret: str) -> str:
    """What follows the console's address in a link or a pass."""
    return f"/login?link={secret}"


def new_pass(connection: Connection, name: str) -> str:
    """For the demo alone: a link that signs a user in, with no password and as often as they like."""
    return _issue(connection, "pass", _known(connection, name).name, None)


def new_session(connection: Connection, name: str, seconds: float) -> str:
    connection.execute(credentials.delete().where(credentials.c.expires < time.time()))
    connection.execute(users.update().where(users.c.name == name).values(signed_in=time.time()))
    return _issue(connection, "session", name, seconds)


def end_session(connection: Connection, secret: str) -> None:
    connection.execute(credentials.delete().where(credentials.c.digest == _digest(secret)))


def new_token(connection: Connection, name: str, scope: str, who: str) -> str:
    _check_name(name)
    _check_choice(scope, Scope)
    if name in (token.name for token in tokens(connection)):
        raise InputError(f"there is a token {name} already")
    audit.add(connection, who, "token made", f"{name}, {scope}")
    return _issue(connection, "token", name, None, scope, made_by=who)


def tokens(connection: Connection) -> list[Credential]:
    query = select(*credentials.c[Credential._fields]).where(credentials.c.kind == "token")
    return [Credential(*row) for row in connection.execute(query.order_by(credentials.c.name))]


def revoke_token(connection: Connection, name: str, who: str) -> None:
    if not _NAME.fullmatch(name) or not _end(connection, name, "token"):
        raise InputError(f"there is no token {name!r}")
    _end_links_made_by(connection, token_user(name))
    audit.add(connection, who, "token revoked", name)


def token_user(name: str) -> str:
    """Who, for what a token does."""
    return f"token:{name}"


def look_up(connection: Connection, kind: Kind, secret: str) -> Credential | None:
    """None if it is unknown, of another kind, or has expired."""
    same = credentials.c.digest == _digest(secret), credentials.c.kind == kind
    row = connection.execute(select(*credentials.c[Credential._fields]).where(*same)).first()
    if not row:
        return None
    has_expired = row.expires is not None and row.expires <= time.time()
    return None if has_expired else Credential(*row)


def _issue(
    connection: Connection,
    kind: Kind,
    name: str,
    seconds: float | None,
    scope: str | None = None,
    made_by: str = "",
) -> str:
    secret = secrets.token_urlsafe(32)
    now = time.time()
    expires = None if seconds is None else now + seconds
    row = {"kind": kind, "name": name, "scope": scope, "created": now, "expires": expires}
    connection.execute(credentials.insert(), row | {"digest": _digest(secret), "made_by": made_by})
    return secret


def _end(connection: Connection, name: str, *kinds: Kind) -> int:
    same = credentials.c.name == name, credentials.c.kind.in_(kinds)
    return connection.execute(credentials.delete().where(*same)).rowcount


def _end_links_made_by(connection: Connection, who: str) -> None:
    """Whoever made a link has seen it, and could take over the account with it."""
    connection.execute(credentials.delete().where(credentials.c.kind == "link", credentials.c.made_by == who))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _known(connection: Connection, name: str) -> User:
    user = get(connection, name)
    if not user:
        raise InputError(f"there is no user {name!r}")
    return user


def _keep_an_admin(connection: Connection, leaving: str) -> None:
    admins = [user.name for user in listed(connection) if user.role == "admin"]
    if admins == [_known(connection, leaving).name]:
        raise InputError(f"{leaving} is the only admin; make another first")


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or name == audit.SERVICE:
        raise InputError(f"{name!r} can't be a name; use up to 64 lower-case letters, digits and . _ @ -")


def _check_choice(value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{value!r} is no role; give one of {', '.join(get_args(choices))}")
