"""Payloads as files. No part of a file's name comes from the traffic."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.detector.payload.payload import Payload


def file_name(case_id: str, number: int, payload: "Payload") -> str:
    return f"{case_id}-{number}-{payload.kind.replace(' ', '-')}.{payload.extension}"


def prepare(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except FileExistsError:
        raise InputError(f"{folder}: is not a folder") from None
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None


def write(folder: Path, case_id: str, payloads: Sequence["Payload"]) -> int:
    """Write those that hold data, each as a file that only this user can read. Returns how many."""
    numbered = [(number, payload) for number, payload in enumerate(payloads, 1) if payload.data]
    for number, payload in numbered:
        path = folder / file_name(case_id, number, payload)
        try:
            path.unlink(missing_ok=True)  # a link that lies there is replaced, and not followed
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(payload.data)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
    return len(numbered)
