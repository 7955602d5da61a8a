"""The `[console]` table of the settings."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, PositiveFloat, model_validator


class ConsoleSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tls_certificate: Path | None = None  # PEM, with any chain after it
    tls_key: Path | None = None
    session_hours: PositiveFloat = 12  # from signing in; pages that update themselves don't extend it

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("give both tls_certificate and tls_key, or neither")
        return self
