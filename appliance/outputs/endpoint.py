"""One HTTP request, and what its answer means. No redirect is followed, since it could take a secret away."""

import http.client
import json
import re
import ssl
import time
from contextlib import closing
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from exfilwatch.appliance.outputs.base import TIMEOUT, AmbiguousError, BusyError, RefusedError
from exfilwatch.appliance.outputs.destination import Destination, SettingError, is_url
from exfilwatch.appliance.outputs.message import PRODUCT, RELEASE

# These are about the message itself (RFC 9110, section 15.5). Any other failure, such as 401 or 404,
# would meet every message, so the messages wait for it to be put right.
_REFUSALS = (400, 409, 413, 422)
# A name, which an attacker writes, can bring these on: from a web firewall, or a receiver's bug.
_AMBIGUOUS = (403, 500)
_LONGEST_ANSWER = 1 << 16  # bytes that are read
_LONGEST_WAIT = 3600.0  # seconds of a Retry-After that are honoured


class Answer(NamedTuple):
    status: int
    retry_after: str
    body: bytes

    def fields(self) -> dict[str, Any]:
        """The body as a JSON object, or nothing if it is none."""
        try:
            found = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}

    def check(self) -> None:
        """Raises OSError unless the status is 2xx. It quotes nothing, since a server may echo the request."""
        if HTTPStatus.OK <= self.status < HTTPStatus.MULTIPLE_CHOICES:
            return
        cause = f"the server answered HTTP {self.status}"
        if HTTPStatus.MULTIPLE_CHOICES <= self.status < HTTPStatus.BAD_REQUEST:
            raise OSError(f"{cause}, a redirect, which is never followed")
        seconds = _seconds(self.retry_after)
        if seconds is not None:  # with this header, even a 413 is temporary
            raise BusyError(f"{cause}, and asked for a pause", seconds)
        raise failure(self.status)


class Endpoint:
    def __init__(self, url: str, authorization: str, tls: ssl.SSLContext) -> None:
        self._url = urlsplit(url)
        self._tls = tls
        self._headers = {"Content-Type": "application/json", "User-Agent": f"{PRODUCT}/{RELEASE}"}
        if authorization:
            self._headers["Authorization"] = authorization

    def post(self, body: bytes, below: str = "") -> Answer:
        """`below` is a path under the URL's own."""
        path = self._url.path or "/"
        target = path.rstrip("/") + below if below else path
        if self._url.query:
            target += f"?{self._url.query}"
        try:
            with closing(self._connection()) as connection:
                connection.request("POST", target, body, self._headers)
                with connection.getresponse() as response:
                    retry_after = response.getheader("Retry-After", "")
                    return Answer(response.status, retry_after, _body(response))
        except http.client.HTTPException:
            raise OSError("the server gave no answer in HTTP") from None

    def _connection(self) -> http.client.HTTPConnection:
        if self._url.scheme == "https":
            return http.client.HTTPSConnection(self._url.netloc, timeout=TIMEOUT, context=self._tls)
        return http.client.HTTPConnection(self._url.netloc, timeout=TIMEOUT)


def failure(status: int) -> OSError:
    cause = f"the server answered HTTP {status}"
    if status in _REFUSALS:
        return RefusedError(cause)
    if status in _AMBIGUOUS:
        return AmbiguousError(cause)
    return OSError(cause)


def check_settings(destination: Destination) -> None:
    if not is_url(destination.revealed("url"), ["http", "https"]):
        raise SettingError(
            "url", "give an https:// or http:// URL in ASCII, with no spaces, user or password"
        )
    for setting in ("authorization", "token"):
        if not re.fullmatch("[ -~]*", destination.revealed(setting)):
            raise SettingError(setting, "give one line of ASCII")


def _body(response: http.client.HTTPResponse) -> bytes:
    """A body that breaks off doesn't undo the status before it."""
    try:
        return response.read(_LONGEST_ANSWER)
    except (OSError, http.client.HTTPException):
        return b""


def _seconds(retry_after: str) -> float | None:
    """Retry-After is a number of seconds or a date (RFC 9110, section 10.2.3). None if it is neither."""
    if re.fullmatch("[0-9]+", retry_after.strip()):
        return min(float(retry_after), _LONGEST_WAIT)
    date = parsedate_tz(retry_after)
    try:
        return min(max(mktime_tz(date) - time.time(), 0), _LONGEST_WAIT) if date else None
    except (ValueError, OverflowError):
        return None
