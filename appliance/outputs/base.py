"""What every output is, and how it fails."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol

from exfilwatch.appliance.outputs.message import Message

TIMEOUT = 10.0  # seconds that a server may take over any one step


class Outcome(StrEnum):
    """The most that an output can know of a message that it took."""

    WRITTEN = "written"  # and synced to the disk
    SENT = "sent"  # nothing refused it, but the protocol has no receipt
    DELIVERED = "delivered"  # the receiver said that it has the message


class RefusedError(OSError):
    """The receiver will never take this message as it is, though it may take others."""


class AmbiguousError(OSError):
    """The receiver's answer may be about this message, or about every message."""


class BusyError(OSError):
    """The receiver asked for a pause."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(cause)
        self.seconds = seconds


class Output(Protocol):
    at_once: int  # the most messages to give to one `send`; 1 if the receiver may refuse a single one
    takes_digests: bool  # in place of the notices past `notices_per_minute`
    outcome: Outcome  # what is known once `send` has returned

    def send(self, messages: Sequence[Message]) -> None:
        """Raises OSError unless all were taken. The error's text holds no secret."""
