"""Hashing passwords, and limits on guessing them."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from argon2 import Parameters, PasswordHasher
from argon2.exceptions import VerificationError
from argon2.profiles import RFC_9106_LOW_MEMORY
from fastapi import HTTPException

from exfilwatch.sensor.errors import InputError

SHORTEST = 12  # characters
LONGEST = 256
WINDOW = 900.0  # seconds
# Failures in a window. The limit for a name alone is high, so that one address can't lock a user out.
OF_PAIR = 5
OF_ADDRESS = 20
OF_NAME = 50
_KEYS_KEPT = 30_000
_WAITING = 8  # checks; any more would hold the threads that pages need


class Hasher:
    """Argon2id, one hash at a time. By default with RFC 9106's second choice, which takes 64 MiB."""

    def __init__(self, parameters: Parameters = RFC_9106_LOW_MEMORY) -> None:
        self._argon2 = PasswordHasher.from_parameters(parameters)
        self._one_at_a_time = threading.Lock()
        self._room = threading.BoundedSemaphore(_WAITING)

    def to_hash(self, password: str) -> str:
        if not SHORTEST <= len(password) <= LONGEST:
            raise InputError(f"a password has {SHORTEST} to {LONGEST} characters")
        with self._turn():
            return self._argon2.hash(password)

    def matches(self, hashed: str | None, password: str) -> bool:
        """As slow with no hash as with one, so that its time doesn't tell who has an account."""
        with self._turn():
            try:
                self._argon2.verify(hashed or self._decoy, password)
            except VerificationError:
                return False
        return hashed is not None

    @cached_property
    def _decoy(self) -> str:
        return self._argon2.hash(secrets.token_hex())

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._room.acquire(blocking=False):
            raise HTTPException(429, "too many people are signing in; try again", {"Retry-After": "1"})
        try:
            with self._one_at_a_time:
                yield
        finally:
            self._room.release()


class Attempts:
    """An attempt counts as failed from its start, so that many at once gain nothing."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._failures: dict[tuple[str | None, str | None], list[float]] = {}  # the least recent key first

    def begin(self, address: str, name: str) -> None:
        limits = {(address, name): OF_PAIR, (address, None): OF_ADDRESS, (None, name): OF_NAME}
        with self._lock:
            now = self._clock()
            recent = {key: [ts for ts in self._failures.get(key, []) if now - ts < WINDOW] for key in limits}
            full = [times[0] for key, times in recent.items() if len(times) >= limits[key]]
            if full:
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

    def forgive(self, name: str) -> None:
        """Forget the guesses at a password that has been replaced."""
        with self._lock:
            for address, guessed in list(self._failures):
                if guessed == name:
                    times = self._failures.pop((address, name))
                    of_address = self._failures.get((address, None), [])
                    of_address[:] = [ts for ts in of_address if ts not in times]
