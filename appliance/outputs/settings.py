"""The settings under [outputs]."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from exfilwatch.sensor.errors import InputError

SYSLOG_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}


class OutputSettings(BaseModel):
    """Its checks raise InputError, since pydantic's own errors quote the value, which may be a secret."""

    model_config = ConfigDict(extra="forbid")

    file: Path | None = None  # by default, events.jsonl in the state folder
    syslog: str | None = None
    webhook: SecretStr | None = None  # many services put the secret in the path
    webhook_authorization: SecretStr | None = None
    ca_file: Path | None = None
    notices_per_minute: PositiveInt = 30

    @field_validator("webhook", "webhook_authorization", mode="before")
    @classmethod
    def _check_text(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | SecretStr | None):
            raise InputError(f"outputs.{info.field_name}: give one string")
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.syslog and not _is_address(self.syslog, *SYSLOG_PORTS):
            raise InputError(f"outputs.syslog: give udp://, tcp:// or tls://HOST:PORT, not {self.syslog!r}")
        if self.webhook and not _is_address(self.webhook.get_secret_value(), "http", "https"):
            raise InputError(
                "outputs.webhook: give an https:// or http:// URL in ASCII, with no spaces; "
                "a user and password go in outputs.webhook_authorization"
            )
        header = self.webhook_authorization
        if header and not re.fullmatch("[ -~]+", header.get_secret_value()):
            raise InputError("outputs.webhook_authorization: give one line of ASCII, such as Bearer TOKEN")
        return self


def _is_address(url: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in schemes and (parts.hostname or "").encode("idna") and parts.port != 0
    except ValueError:
        return False
    return bool(is_whole and "@" not in parts.netloc and re.fullmatch("[!-~]+", url))
