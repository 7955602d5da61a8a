"""The settings of one output, and what each kind of output needs of them."""

import re
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt, SecretStr

from exfilwatch.appliance.outputs.base import Output

TLS_SETTINGS = ("ca_file", "certificate", "key")


def _check_text(value: object) -> object:
    """Pydantic's own error would quote the value."""
    if not isinstance(value, str | SecretStr | None):
        raise ValueError("give one string")
    return value


Secret = Annotated[SecretStr | None, BeforeValidator(_check_text)]


class Destination(BaseModel):
    """One table `[outputs.to.NAME]`. docs/outputs.md explains each setting."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    kind: str
    lowest_severity: Literal["low", "medium", "high", "critical"] = "low"
    notices_per_minute: PositiveInt | None = None
    path: Path | None = None
    url: Secret = None  # many services put the secret in the path
    authorization: Secret = None
    token: Secret = None
    ca_file: Path | None = None
    certificate: Path | None = None
    key: Path | None = None

    def revealed(self, setting: str) -> str:
        """The text of a secret setting, or "" if it isn't given."""
        secret: SecretStr | None = getattr(self, setting)
        return secret.get_secret_value() if secret else ""


class SettingError(ValueError):
    """One of a destination's settings is wrong. The advice quotes no secret."""

    def __init__(self, setting: str, advice: str) -> None:
        super().__init__(f"{setting}: {advice}")
        self.setting = setting
        self.advice = advice


class Kind(NamedTuple):
    needs: Sequence[str]  # settings
    takes: Sequence[str]  # further settings, beside `lowest_severity`
    open: Callable[[Destination, ssl.SSLContext], Output]  # connects to nothing; may raise SettingError
    check: Callable[[Destination], None] | None = None  # is quick, and may raise SettingError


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
