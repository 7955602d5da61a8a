"""Settings: flags win over the environment, which wins over the TOML file."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    IPvAnyAddress,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from exfilwatch.appliance import variables
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.blocking.settings import BlockSettings
from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.appliance.outputs.settings import OutputSettings
from exfilwatch.appliance.web.console.settings import ConsoleSettings
from exfilwatch.detector.drift.diagnosis.result import MEASURES
from exfilwatch.detector.evidence import allowlist
from exfilwatch.detector.policy import Policy, Sensitivity
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import DateOrder, TextOptions


class Threshold(BaseModel):
    """A limit on one measure of each diagnosis. Passing the limit makes an event."""

    model_config = ConfigDict(extra="forbid")

    measure: str
    above: FiniteFloat | None = None
    below: FiniteFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.measure not in MEASURES:
            raise ValueError(f"{self.measure!r} is no measure; `exfilwatch drift --json` lists them")
        if self.above is None and self.below is None:
            raise ValueError("give `above`, `below` or both")
        return self


class Settings(BaseSettings):
    """deploy/exfilwatch.toml explains each setting."""

    model_config = SettingsConfigDict(env_prefix=variables.PREFIX, env_nested_delimiter="__", extra="forbid")

    allow: list[str] = []
    allow_file: Path | None = None
    allow_reputation_services: bool = True
    watch: list[str] = []  # shipped reputation services that are not to be allowed
    forwarders: list[IPvAnyAddress] = []
    sensitivity: Sensitivity | dict[Literal["default"] | IPvAnyNetwork, Sensitivity] = Sensitivity.NORMAL
    timezone: str | None = None
    date_order: DateOrder | None = None
    fields: dict[str, str] = {}

    interfaces: list[str] = []
    dnstap: list[str] = []
    follow: list[Path] = []
    syslog: list[str] = []
    listen: str = "127.0.0.1:8053"
    database: SecretStr | None = None
    silence_seconds: FiniteFloat = Field(600, gt=0)
    checkpoint_seconds: FiniteFloat = Field(300, gt=0)
    retention_days: int = Field(90, ge=8, le=36_500)  # a case stays open for a week
    daily_reviews: int = Field(10, ge=0, le=1000)
    thresholds: list[Threshold] = []
    outputs: OutputSettings = OutputSettings()
    archive: ArchiveSettings = ArchiveSettings()
    blocking: BlockSettings = BlockSettings()
    console: ConsoleSettings = ConsoleSettings()
    fleet: FleetSettings = FleetSettings()

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 0xFFFF:
            raise ValueError(f"give HOST:PORT, such as 127.0.0.1:8053, not {listen!r}")
        return listen

    @field_validator("sensitivity", mode="wrap")
    @classmethod
    def _check_sensitivity(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            table = '{ default = "normal", "10.9.0.0/24" = "high" }'
            raise ValueError(f"give low, normal or high, or a table such as {table}, not {value!r}") from None

    def policy(self) -> Policy:
        shipped = allowlist.reputation_services()
        watched = {entry.zone: entry for entry in allowlist.from_lines(self.watch, "setting watch")}
        shipped_zones = {entry.zone for entry in shipped}
        for zone, entry in watched.items():
            if zone not in shipped_zones:
                raise InputError(f"setting watch: {entry.to_text()} is not a shipped reputation service")
        allowed = [entry for entry in shipped if self.allow_reputation_services and entry.zone not in watched]
        allowed += allowlist.from_lines(self.allow, "setting allow")
        if self.allow_file:
            allowed += allowlist.from_lines(_read(self.allow_file).splitlines(), str(self.allow_file))
        levels = self.sensitivity if isinstance(self.sensitivity, dict) else {"default": self.sensitivity}
        return Policy(
            allowed,
            [str(address) for address in self.forwarders],
            sensitivity=levels.get("default", Sensitivity.NORMAL),
            sensitivity_by_network={key: level for key, level in levels.items() if not isinstance(key, str)},
        )

    def text_options(self) -> TextOptions:
        return TextOptions(self.timezone, self.date_order, self.fields)


def load(config: Path | None, **flags: Any) -> Settings:
    """Flags that are None weren't given. A path in the file is relative to the file."""
    _refuse_unknown_variables()
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        stored = _anchored(tomllib.loads(_read(config)), Settings, config.parent) if config else {}
        environment = EnvSettingsSource(Settings)()
        return Settings(**_overlaid(stored, environment) | given)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{config}: {error}") from None
    except SettingsError as error:
        raise InputError(f"environment: {error}; write a list as JSON") from None
    except ValidationError as error:
        first = error.errors()[0]
        causes = {
            "extra_forbidden": "no such setting",
            "missing": "must be given",
            "value_error": first["msg"].removeprefix("Value error, "),
        }
        cause = causes.get(first["type"]) or f"{first['msg']}, not {first['input']!r}"
        name = first["loc"][0]
        if name in given:
            origin = "flags"
        elif name in environment:
            origin = "environment"
        else:
            origin = str(config)
        raise InputError(f"{origin}: {'.'.join(map(str, first['loc']))}: {cause}") from None


def _refuse_unknown_variables() -> None:
    for variable, name in variables.of_settings().items():
        if variable.startswith(variables.PREFIX) and name not in Settings.model_fields:
            raise InputError(f"environment: {variable}: no such setting")


def _anchored(value: Any, kind: Any, folder: Path) -> Any:
    """A value of the file, with every path in it put under the folder. `kind` is its annotation."""
    kinds = [kind, *get_args(kind)]  # such as `list[Path]` and `Path`
    if isinstance(value, list):
        return [_anchored(item, kind, folder) for item in value]
    if isinstance(value, dict) and get_origin(kind) is dict:  # tables that the user names
        return {name: _anchored(item, kinds[-1], folder) for name, item in value.items()}
    if isinstance(value, dict):
        tables = [one for one in kinds if hasattr(one, "model_fields")]
        fields = {name: field.annotation for table in tables for name, field in table.model_fields.items()}
        return {name: _anchored(item, fields.get(name), folder) for name, item in value.items()}
    return folder / value if isinstance(value, str) and Path in kinds else value


def _overlaid(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {name: _overlaid(below.get(name), value) for name, value in above.items()}
    return above


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text") from None
