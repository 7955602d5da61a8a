"""The `[archive]` table of the settings."""

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat


class ArchiveSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    enabled: bool = True
    days: int = Field(default=30, ge=1, le=3650)
    gigabytes: FiniteFloat = Field(default=10, gt=0)

    @property
    def most_bytes(self) -> int:
        return int(self.gigabytes * 1e9)
