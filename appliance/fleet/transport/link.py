"""The connection to NATS, for threads. It is made when it is wanted, and again after it is lost."""

import asyncio
import logging
import ssl
import threading
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import nats.errors
import nats.js.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import Header

from exfilwatch.appliance import tls
from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.sensor.errors import InputError, OutageError

TIMEOUT = 5.0  # seconds for an answer; JetStream takes about as long to elect a leader
SENDING_TIMEOUT = 30.0  # for a large message on a thin line
_STREAMS = "the hub makes them, and fleet.partitions must be the same everywhere"

Result = TypeVar("Result")

log = logging.getLogger(__name__)
# It warns of its own streams, harmlessly, each time a server closes a connection that was upgraded to TLS.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received()" not in str(record.msg))


class LinkError(OutageError):
    """NATS can't be reached, or refuses."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"NATS: {cause}")


class RefusedError(LinkError, InputError):
    """Trying again with the same settings won't help."""


class Link:
    """Always over TLS. Every method may raise LinkError."""

    def __init__(self, settings: FleetSettings) -> None:
        if not settings.servers:
            raise InputError("setting fleet.servers: must be given; see docs/fleet.md")
        self._tls = tls.client_context("fleet", settings.ca_file)
        self.settings = settings
        self._client = Client()
        self._cause = ""
        self._violations = 0
        self._refusal = ""
        self._listeners: dict[str, Callable[[Msg], Awaitable[None]]] = {}
        self._loop = asyncio.new_event_loop()
        self._connecting = asyncio.Lock()
        threading.Thread(target=self._loop.run_forever, name="nats", daemon=True).start()

    def close(self) -> None:
        with suppress(LinkError):
            if self._client.is_connected:
                self.call(lambda client: client.close())

    def listen(self, subject: str, hear: Callable[[str, bytes], None]) -> None:
        """Only before the first use. `hear` runs in the link's own thread."""

        async def deliver(message: Msg) -> None:
            hear(message.subject, message.data)

        self._listeners[subject] = deliver

    def call(self, job: Callable[[Client], Awaitable[Result]]) -> Result:
        return asyncio.run_coroutine_threadsafe(self._call(job), self._loop).result()

    def each(self, jobs: Iterable[Callable[[Client], Awaitable[Result]]]) -> list[Result]:
        """All at once. A failure is raised only when all have ended."""

        async def gather(client: Client) -> list[Any]:
            results = await asyncio.gather(*(job(client) for job in jobs), return_exceptions=True)
            for failure in (one for one in results if isinstance(one, BaseException)):
                raise failure
            return results

        return self.call(gather)

    def jetstream(self, job: Callable[[JetStreamContext], Awaitable[Result]]) -> Result:
        return self.call(lambda client: job(jetstream(client)))

    def say(self, subject: str, data: bytes) -> None:
        """To whoever listens now; it isn't stored."""

        async def publish(client: Client) -> None:
            before = self._violations
            await client.publish(subject, data)
            await client.flush(int(TIMEOUT))
            if self._violations > before:
                raise RefusedError(
                    f"{self.settings.user} may not publish on {subject}; check fleet.user and fleet.site"
                )

        self.call(publish)

    async def _call(self, job: Callable[[Client], Awaitable[Result]]) -> Result:
        try:
            async with self._connecting:
                if not self._client.is_connected:
                    await self._connect()
            return await job(self._client)
        except (nats.errors.NoRespondersError, nats.js.errors.NoStreamResponseError):
            raise LinkError(f"no stream takes this: {_STREAMS}") from None
        except nats.js.errors.APIError as error:
            raise LinkError(error.description or "JetStream is not available") from None
        except (nats.errors.Error, OSError) as error:
            cause = self._cause or _described(error)
            self._cause = ""
            raise LinkError(cause) from None

    async def _connect(self) -> None:
        """The library's own reconnecting would keep what is published meanwhile, and send it late."""
        settings = self.settings
        self._client = Client()
        self._refusal = ""
        try:
            await self._open(settings)
        except (nats.errors.Error, OSError) as error:
            if refusal := self._refusal or _refusal(error):
                self._cause = ""
                raise RefusedError(refusal) from None
            raise
        self._client.options["allow_reconnect"] = False
        self._cause = ""
        for subject, deliver in self._listeners.items():
            await self._client.subscribe(subject, cb=deliver)

    async def _open(self, settings: FleetSettings) -> None:
        await self._client.connect(
            [f"tls://{server}" for server in settings.servers],
            user=settings.user,
            password=settings.password.get_secret_value() if settings.password else None,
            tls=self._tls,
            error_cb=self._note,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=int(TIMEOUT),
            ping_interval=int(TIMEOUT),
            max_outstanding_pings=3,
        )

    async def _note(self, error: Exception) -> None:
        self._cause = _described(error)
        self._refusal = self._refusal or _refusal(error)
        if "permissions violation for publish" in self._cause:
            self._violations += 1


class OutageLog:
    """Says once that something keeps failing, and once that it is over."""

    def __init__(self, meanwhile: str) -> None:
        self.text = ""
        self._meanwhile = meanwhile

    def note(self, error: Exception | None) -> None:
        if error and not self.text:
            log.warning("%s; %s", error, self._meanwhile)
        elif self.text and not error:
            log.info("no longer a problem: %s", self.text)
        self.text = str(error or "")


def jetstream(client: Client) -> JetStreamContext:
    return client.jetstream(timeout=TIMEOUT)


async def store(client: Client, subject: str, data: bytes, message_id: str = "") -> None:
    """Returns when JetStream has the message.

    NATS 2.10 remembers the id of a message that it has refused, and answers a retry with the number 0,
    storing nothing. Such a message goes again with no id; its reader knows a double.
    """
    if message_id and await _publish(client, subject, data, {Header.MSG_ID.value: message_id}):
        return
    if not await _publish(client, subject, data, None):
        raise LinkError("the receipt names no stored message")


async def replace(client: Client, subject: str, data: bytes, number: int) -> None:
    """Store the message only if the subject's last one still has this number, which is 0 for none."""
    await _publish(client, subject, data, {Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(number)})


async def _publish(client: Client, subject: str, data: bytes, headers: dict[str, str] | None) -> int:
    """Returns the message's number in its stream."""
    timeout = TIMEOUT + SENDING_TIMEOUT * len(data) / (1 << 20)
    try:
        receipt = await jetstream(client).publish(subject, data, timeout, headers=headers)
    except TimeoutError:  # all that a site's account sees of a missing stream
        raise LinkError(
            f"no receipt in time: a server is slow, or no stream takes this ({_STREAMS})"
        ) from None
    return receipt.seq


def _refusal(error: Exception) -> str:
    """Of an error while connecting."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not trusted ({error.verify_message}); check fleet.ca_file"
    if isinstance(error, BrokenPipeError) or "Authorization Violation" in str(error):
        return "the server refused to let this machine in; check fleet.user and fleet.password"
    return ""


def _described(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return str(error).removeprefix("nats: ").strip("'") or type(error).__name__
