"""The settings under [outputs], and the list of the kinds of output."""

import re
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, PositiveInt, SecretStr, field_validator, model_validator

from exfilwatch.appliance import tls
from exfilwatch.appliance.outputs import chat, elastic, file, splunk, syslog, webhook
from exfilwatch.appliance.outputs.base import Output
from exfilwatch.appliance.outputs.destination import Destination, Secret, SettingError, is_url
from exfilwatch.sensor.errors import InputError

KINDS = {
    "file": file.KIND,
    "syslog": syslog.KIND,
    "webhook": webhook.KIND,
    "splunk": splunk.KIND,
    "elastic": elastic.KIND,
    "slack": chat.SLACK,
    "teams": chat.TEAMS,
    "email": chat.EMAIL,
}
_NAME = re.compile("[a-z][a-z0-9_-]{0,39}")  # lower case, as the environment gives it
_LONGEST_CONSOLE_URL = 200  # characters, so that a link fits every format


class OutputSettings(BaseModel):
    """`file`, `syslog` and `webhook` are short for a table under `to` with that name and that kind."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    to: dict[str, Destination] = {}
    file: Path | None = None  # by default, events.jsonl in the state folder
    syslog: str | None = None
    webhook: Secret = None
    webhook_authorization: Secret = None
    console_url: str | None = None  # by default, where the service listens
    ca_file: Path | None = None
    notices_per_minute: PositiveInt = 30

    @field_validator("to", mode="before")
    @classmethod
    def _check_tables(cls, tables: object) -> object:
        """Pydantic's own errors would quote the value, which may hold a secret."""
        if not isinstance(tables, dict) or not all(
            isinstance(one, dict | Destination) for one in tables.values()
        ):
            raise ValueError("give each output a table [outputs.to.NAME], with its `kind`")
        if not all(map(_NAME.fullmatch, tables)):
            raise ValueError("a name is up to 40 lower-case letters, digits, - and _, with a letter first")
        return tables

    @field_validator("console_url")
    @classmethod
    def _check_console_url(cls, url: str | None) -> str | None:
        if not url:
            return None
        if (
            not is_url(url, ["http", "https"])
            or re.search("[?#<>()]", url)
            or len(url) > _LONGEST_CONSOLE_URL
        ):
            raise ValueError(
                "give the console's address as analysts open it, such as https://dns.example.net"
            )
        return url.rstrip("/")

    @model_validator(mode="after")
    def _check_destinations(self) -> Self:
        for name in self._short_forms().keys() & self.to.keys():
            raise InputError(f"outputs.{name}: [outputs.to.{name}] has this name too; keep one of them")
        if self.webhook_authorization and not self.webhook:
            raise InputError("outputs.webhook_authorization: give outputs.webhook too")
        destinations = self.destinations()
        for name, destination in destinations.items():
            try:
                _check(destination)
            except SettingError as error:
                raise self._refusal(name, error) from None
        paths = [one.path.absolute() for one in destinations.values() if one.path]
        if len(set(paths)) < len(paths):
            raise InputError("outputs.to: two outputs have one path; give each a file of its own")
        return self

    def destinations(self) -> dict[str, Destination]:
        """Those that the settings name, which leaves out the state folder's file."""
        return self._short_forms() | self.to

    def open(self, name: str) -> Output:
        """One of the `destinations`, with its certificates read."""
        destination = self.destinations()[name]
        if not destination.ca_file:
            tls.client_context("outputs", self.ca_file)  # so that an error names the setting that is wrong
            destination = destination.model_copy(update={"ca_file": self.ca_file})
        table = f"outputs.to.{name}"
        context = tls.client_context(table, destination.ca_file, destination.certificate, destination.key)
        try:
            return KINDS[destination.kind].open(destination, context)
        except SettingError as error:
            raise self._refusal(name, error) from None

    def _short_forms(self) -> dict[str, Destination]:
        found = {}
        if self.file:
            found["file"] = Destination(kind="file", path=self.file)
        if self.syslog:
            found["syslog"] = Destination(kind="syslog", url=SecretStr(self.syslog))
        if self.webhook:
            found["webhook"] = Destination(
                kind="webhook", url=self.webhook, authorization=self.webhook_authorization
            )
        return found

    def _refusal(self, name: str, error: SettingError) -> InputError:
        if name in self.to:
            return InputError(f"outputs.to.{name}.{error}")
        setting = name if error.setting == "url" else f"{name}_{error.setting}"
        return InputError(f"outputs.{setting}: {error.advice}")


def _check(destination: Destination) -> None:
    kind = KINDS.get(destination.kind)
    if not kind:
        raise SettingError("kind", f"give one of {', '.join(KINDS)}")
    given = {setting for setting, value in destination if value} - {"kind", "lowest_severity"}
    missing = set(kind.needs) - given
    if missing:
        raise SettingError(min(missing), "must be given")
    unused = given - {*kind.needs, *kind.takes}
    if unused:
        raise SettingError(min(unused), f"is no setting of kind {destination.kind}")
    if destination.key and not destination.certificate:
        raise SettingError("certificate", "must be given with `key`")
    if kind.check:
        kind.check(destination)
    has_tls = destination.revealed("url").lower().startswith(("https:", "tls:"))
    if destination.certificate and not has_tls:
        raise SettingError("certificate", "needs a URL with tls:// or https://")
