"""The `[fleet]` table of the settings."""

import re
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from exfilwatch.sensor import hosts

INTRODUCTION_HEARTBEATS = 3  # for so many periods a new process listens before it acts
_SERVER = re.compile(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}")


class FleetSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    servers: list[str] = []
    user: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None
    partitions: int = Field(default=8, ge=1, le=256)
    site: str | None = None
    spool_megabytes: int = Field(default=1024, ge=1)
    lean: bool = False
    replicas: int = Field(default=3, ge=1, le=5)
    stream_megabytes: int = Field(default=1024, ge=16)
    heartbeat_seconds: float = Field(default=1, ge=0.1, le=60)
    lease_seconds: float = Field(default=10, gt=0, le=3600)

    @property
    def most_unsaved_bytes(self) -> int:
        """A checkpoint is also due once so much of a stream has been read: a quarter of its size."""
        return (self.stream_megabytes << 20) // 4

    @model_validator(mode="after")
    def _check_lease(self) -> Self:
        if self.lease_seconds < INTRODUCTION_HEARTBEATS * self.heartbeat_seconds:
            raise ValueError(f"give a lease_seconds of at least {INTRODUCTION_HEARTBEATS} heartbeat_seconds")
        return self

    @field_validator("servers", mode="before")
    @classmethod
    def _check_servers(cls, servers: object) -> object:
        """What is wrong isn't quoted, as it may be a URL with a password."""
        if not isinstance(servers, list) or not all(_SERVER.fullmatch(str(one)) for one in servers):
            raise ValueError("give a list of HOST:PORT, such as ['nats1.example.net:4222']")
        return servers

    @field_validator("site")
    @classmethod
    def _check_site(cls, site: str | None) -> str | None:
        if site is not None and not hosts.SITE.fullmatch(site):
            raise ValueError(f"give 1 to 15 lower-case letters, digits and hyphens, not {site!r}")
        return site
