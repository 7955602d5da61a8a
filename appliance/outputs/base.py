"""What every output is, and the settings that outputs share."""

import re
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, PositiveInt

from exfilwatch.appliance.outputs.message import Message
from exfilwatch.sensor.errors import InputError

TIMEOUT = 10.0  # seconds that a server may take over any one step


class Output(Protocol):
    at_once: int  # the most messages to give to one `send`
    takes_digests: bool  # in place of the notices past `notices_per_minute`

    def send(self, messages: Sequence[Message]) -> None:
        """Raises OSError unless all were taken. The error's text holds no secret."""


class SharedSettings(BaseModel):
    """A subclass's checks raise InputError, since pydantic's errors quote the value, which may be secret."""

    model_config = ConfigDict(extra="forbid")

    ca_file: Path | None = None
    notices_per_minute: PositiveInt = 30

    def tls_context(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(f"outputs.ca_file: {self.ca_file}: {error.strerror}") from None

    def outputs(self, state_folder: Path, tls: ssl.SSLContext) -> dict[str, Output]:
        """The outputs that are switched on, by name. Each subclass adds its own to those of `super()`."""
        return {}


def is_url(text: str, schemes: Sequence[str]) -> bool:
    """Whether the text is an ASCII URL with one of the schemes, a host, and no user."""
    try:
        parts = urlsplit(text)
        host = (parts.hostname or "").encode("idna")
        port = parts.port
    except ValueError:
        return False
    if parts.scheme not in schemes or not host or port == 0:
        return False
    return "@" not in parts.netloc and re.fullmatch("[!-~]+", text) is not None
