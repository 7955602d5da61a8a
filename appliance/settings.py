"""Settings: flags win over the environment, which wins over the TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import IPvAnyAddress, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from exfilwatch.detector import allowlist
from exfilwatch.detector.pipeline import Policy
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.logs.options import DateOrder, TextOptions


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EXFILWATCH_", extra="forbid")

    allow: list[str] = []
    allow_file: Path | None = None
    allow_reputation_services: bool = True
    watch: list[str] = []  # shipped reputation services that are not to be allowed
    forwarders: list[IPvAnyAddress] = []
    timezone: str = "UTC"
    date_order: DateOrder | None = None

    def policy(self) -> Policy:
        shipped = allowlist.reputation_services()
        watched = {entry.zone: entry for entry in allowlist.from_lines(self.watch, "setting watch")}
        for zone in watched.keys() - {entry.zone for entry in shipped}:
            raise InputError(f"setting watch: {watched[zone].to_text()} is not a shipped reputation service")
        allowed = [entry for entry in shipped if self.allow_reputation_services and entry.zone not in watched]
        allowed += allowlist.from_lines(self.allow, "setting allow")
        if self.allow_file:
            allowed += allowlist.from_lines(_read(self.allow_file).splitlines(), str(self.allow_file))
        return Policy(allowed, [str(address) for address in self.forwarders])

    def text_options(self) -> TextOptions:
        return TextOptions(self.timezone, self.date_order)


def load(config: Path | None, **flags: Any) -> Settings:
    """Flags that are None weren't given. A path in the file is relative to the file."""
    try:
        stored = tomllib.loads(_read(config)) if config else {}
        if config and isinstance(stored.get("allow_file"), str):
            stored["allow_file"] = config.parent / stored["allow_file"]
        given = {name: value for name, value in flags.items() if value is not None}
        return Settings(**(stored | EnvSettingsSource(Settings)() | given))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{config}: {error}") from None
    except SettingsError as error:
        raise InputError(f"environment: {error}; write a list as JSON") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = (
            "no such setting"
            if first["type"] == "extra_forbidden"
            else f"{first['msg']}, not {first['input']!r}"
        )
        raise InputError(f"{config or 'settings'}: {'.'.join(map(str, first['loc']))}: {cause}") from None


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text") from None
