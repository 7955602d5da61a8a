"""Slack, Teams and e-mail, through Apprise.

Apprise says only whether a message went. Its log holds the receiver's status, and secrets too, so the
status is picked out of the log, and the log goes nowhere else.
"""

import logging
import re
import ssl
from collections.abc import Sequence
from contextvars import ContextVar
from http import HTTPStatus

from exfilwatch.appliance.outputs import endpoint, prose
from exfilwatch.appliance.outputs.base import TIMEOUT, BusyError, Outcome, RefusedError
from exfilwatch.appliance.outputs.destination import Destination, Kind, SettingError
from exfilwatch.appliance.outputs.message import PRODUCT, Message

# By kind: the class of Apprise's plugin, and what to give as the URL.
_PLUGINS = {
    "slack": ("NotifySlack", "an incoming webhook's, https://hooks.slack.com/services/..."),
    "teams": ("NotifyWorkflows", "that of a Teams workflow which a webhook request starts"),
    "email": ("NotifyEmail", "mailtos://USER:PASSWORD@HOST?from=ADDRESS&to=ADDRESS"),
}
_BUSY_SECONDS = 60.0  # after HTTP 429, since Apprise doesn't pass on Retry-After
_HTTP_STATUS = re.compile(r"^Failed to send.*error=(\d{3})\.$", re.MULTILINE)
_SMTP_STATUS = re.compile(
    r"^(?:Socket Exception: .*?\(|SMTP recipient \S+ was refused: )([45]\d\d)\b", re.MULTILINE
)
_SMTP_REFUSALS = range(550, 555)  # of the message or of a recipient (RFC 5321, section 4.2.3)
_NO_SESSION = "Connection error while submitting email"

_attempt_log: ContextVar[list[str]] = ContextVar("attempt_log")  # of this thread's latest message


class Chat:
    at_once = 1
    takes_digests = True
    outcome = Outcome.DELIVERED

    def __init__(self, destination: Destination, tls: ssl.SSLContext) -> None:
        """Apprise makes its own connections, so `tls` is not used."""
        import apprise  # slow, so only a service with such an output pays for it

        logger = logging.getLogger("apprise")
        logger.setLevel(logging.DEBUG)  # the level of a mail server's reply
        logger.addFilter(_divert)
        asset = apprise.AppriseAsset(
            app_id=PRODUCT, app_desc=PRODUCT, image_url_mask="", http_redirects=False
        )
        plugin = apprise.Apprise.instantiate(destination.revealed("url"), asset)
        expected, example = _PLUGINS[destination.kind]
        if plugin is None or type(plugin).__name__ != expected:
            raise SettingError("url", f"give a URL for {destination.kind}: {example}")
        plugin.socket_connect_timeout = TIMEOUT
        plugin.socket_read_timeout = TIMEOUT
        if destination.ca_file and destination.kind != "email":
            plugin.verify_certificate = str(destination.ca_file)  # type: ignore[assignment]  # as `requests` takes it
        self._apprise = apprise.Apprise(plugin, asset=asset)
        self._is_markdown = destination.kind == "teams"  # the others link a bare URL

    def send(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self._notify(message)

    def _notify(self, message: Message) -> None:
        log: list[str] = []
        _attempt_log.set(log)
        with self._apprise.notify(
            prose.body(message, self._is_markdown),
            prose.title(message),
            notify_type="failure" if message.is_alert else "info",
            body_format="markdown" if self._is_markdown else "text",
        ) as result:
            if not result:
                raise _failure("\n".join(log))


def _divert(record: logging.LogRecord) -> bool:
    """A filter that lets no record reach a handler."""
    _attempt_log.get([]).append(record.getMessage())
    return False


def _failure(log: str) -> OSError:
    http = _HTTP_STATUS.search(log)
    if http:
        error = endpoint.failure(int(http[1]))
        if int(http[1]) == HTTPStatus.TOO_MANY_REQUESTS:
            return BusyError(str(error), _BUSY_SECONDS)
        return error
    smtp = _SMTP_STATUS.search(log)
    if smtp:
        cause = f"the server answered SMTP {smtp[1]}"
        is_refused = int(smtp[1]) in _SMTP_REFUSALS and _NO_SESSION not in log
        return RefusedError(cause) if is_refused else OSError(cause)
    if "CERTIFICATE_VERIFY_FAILED" in log:
        return OSError("its certificate is not trusted, or is for another name")
    return OSError("the server could not be reached, or did not take the message")


SLACK = TEAMS = Kind(["url"], ["notices_per_minute", "ca_file"], Chat)
EMAIL = Kind(["url"], ["notices_per_minute"], Chat)
