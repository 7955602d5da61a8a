"""The settings under [blocking]."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict


class BlockSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    zone_file: Path | None = None  # by default, exfilwatch.rpz in the state folder
    reload: list[str] = []  # a program and its arguments, run with no shell after the zone is written
