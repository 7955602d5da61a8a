"""A POST of one JSON document for each message. It follows no redirect, which could take the secret away."""

import http.client
import ssl
from collections.abc import Sequence
from contextlib import closing
from urllib.parse import urlsplit

from pydantic import SecretStr

from exfilwatch.appliance.outputs import ecs
from exfilwatch.appliance.outputs.message import PRODUCT, RELEASE, TIMEOUT, Message


class Webhook:
    at_once = 1

    def __init__(self, url: SecretStr, authorization: SecretStr | None, tls: ssl.SSLContext) -> None:
        self._url, self._tls = urlsplit(url.get_secret_value()), tls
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
