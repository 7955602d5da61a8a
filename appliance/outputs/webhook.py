"""A POST of one JSON document for each message. It follows no redirect, which could take the secret away."""

import http.client
import re
import ssl
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import SecretStr, ValidationInfo, field_validator, model_validator

from exfilwatch.appliance.outputs import ecs
from exfilwatch.appliance.outputs.base import TIMEOUT, Output, SharedSettings, is_url
from exfilwatch.appliance.outputs.message import PRODUCT, RELEASE, Message
from exfilwatch.sensor.errors import InputError


class WebhookSettings(SharedSettings):
    webhook: SecretStr | None = None  # many services put the secret in the path
    webhook_authorization: SecretStr | None = None

    @field_validator("webhook", "webhook_authorization", mode="before")
    @classmethod
    def _check_text(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | SecretStr | None):
            raise InputError(f"outputs.{info.field_name}: give one string")
        return value

    @model_validator(mode="after")
    def _check_webhook(self) -> Self:
        if self.webhook and not is_url(self.webhook.get_secret_value(), ["http", "https"]):
            raise InputError(
                "outputs.webhook: give an https:// or http:// URL in ASCII, with no spaces; "
                "a user and password go in outputs.webhook_authorization"
            )
        header = self.webhook_authorization
        if header and not re.fullmatch("[ -~]+", header.get_secret_value()):
            raise InputError("outputs.webhook_authorization: give one line of ASCII, such as Bearer TOKEN")
        return self

    def outputs(self, state_folder: Path, tls: ssl.SSLContext) -> dict[str, Output]:
        found = super().outputs(state_folder, tls)
        if self.webhook:
            found["webhook"] = Webhook(self.webhook, self.webhook_authorization, tls)
        return found


class Webhook:
    at_once = 1
    takes_digests = True

    def __init__(self, url: SecretStr, authorization: SecretStr | None, tls: ssl.SSLContext) -> None:
        self._url = urlsplit(url.get_secret_value())
        self._tls = tls
        self._headers = {"Content-Type": "application/json", "User-Agent": f"{PRODUCT}/{RELEASE}"}
        if authorization:
            self._headers["Authorization"] = authorization.get_secret_value()

    def send(self, messages: Sequence[Message]) -> None:
        """Errors quote nothing that the server said, since it may echo the request."""
        for message in messages:
            try:
                status = self._post(ecs.to_json(message))
            except ssl.SSLCertVerificationError:
                raise OSError("its certificate is not trusted, or is for another name") from None
            except http.client.HTTPException:
                raise OSError("the server gave no answer in HTTP") from None
            if status // 100 != 2:
                hint = ", a redirect, which is never followed" if status // 100 == 3 else ""
                raise OSError(f"the server answered HTTP {status}{hint}")

    def _post(self, body: bytes) -> int:
        url = self._url
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=TIMEOUT, context=self._tls)
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=TIMEOUT)
        )
        with closing(connection):
            target = (url.path or "/") + (f"?{url.query}" if url.query else "")
            connection.request("POST", target, body, self._headers)
            with connection.getresponse() as response:
                return response.status
