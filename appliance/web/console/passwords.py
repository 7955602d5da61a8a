"""Hashing passwords, and limits on guessing them."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from fastapi import HTTPException

from exfilwatch.sensor.errors import InputError

SHORTEST, LONGEST = 12, 256
WINDOW = 900.0  # seconds
# Failures in a window. The limit for a name alone is high, so that one address can't lock a user out.
OF_PAIR, OF_ADDRESS, OF_NAME = 5, 20, 50
_KEYS_KEPT = 30_000
_WAITING = 8  # checks; any more would hold the threads that pages need

_HASHER = PasswordHasher()  # Argon2id with RFC 9106's second choice, which takes 64 MiB
_ONE_AT_A_TIME, _ROOM = threading.Lock(), threading.BoundedSemaphore(_WAITING)


def to_hash(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise InputError(f"a password has {SHORTEST} to {LONGEST} characters")
    with _turn():
        return _HASHER.hash(password)


def matches(hashed: str | None, password: str) -> bool:
    """As slow with no hash as with one, so that its time doesn't tell who has an account."""
    with _turn():
        try:
            return _HASHER.verify(hashed or _decoy(), password) and hashed is not None
        except VerificationError:
            return False


class Attempts:
    """An attempt counts as failed from its start, so that many at once gain nothing."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._failures: dict[tuple[str | None, str | None], list[float]] = {}  # the least recent key first

    def begin(self, address: str, name: str) -> None:
        limits = {(address, name): OF_PAIR, (address, None): OF_ADDRESS, (None, name): OF_NAME}
        with self._lock:
            now = self._clock()
            recent = {key: [ts for ts in self._failures.get(key, []) if now - ts < WINDOW] for key in limits}
            if full := [times[0] for key, times in recent.items() if len(times) >= limits[key]]:
                wait = math.ceil(max(full) + WINDOW - now)
                message = f"too many attempts; try again in {math.ceil(wait / 60)} min"
                raise HTTPException(429, message, {"Retry-After": str(wait)})
            for key, times in recent.items():
                self._failures.pop(key, None)
                self._failures[key] = [*times, now]
            while len(self._failures) > _KEYS_KEPT:
                del self._failures[next(iter(self._failures))]

    def succeed(self, address: str, name: str) -> None:
        with self._lock:
            self._failures.pop((address, name), None)
            for key in ((address, None), (None, name)):
                del self._failures.get(key, [])[-1:]


@contextmanager
def _turn() -> Iterator[None]:
    if not _ROOM.acquire(blocking=False):
        raise HTTPException(429, "too many people are signing in; try again", {"Retry-After": "1"})
    try:
        with _ONE_AT_A_TIME:
            yield
    finally:
        _ROOM.release()


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex())
