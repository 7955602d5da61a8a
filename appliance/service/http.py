"""The HTTP server, in a thread of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.console.app import create_app
from exfilwatch.sensor.errors import InputError

_GRACE_SECONDS = 2  # that a stop waits for requests under way
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


@contextmanager
def serving(database: Database, settings: Settings, folder: Path | None = None) -> Iterator[str]:
    """Gives the console's URL, with the real port if 0 was asked for."""
    console = settings.console
    host, _, port = settings.listen.rpartition(":")
    config = uvicorn.Config(
        create_app(database, settings, folder=folder),
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        ssl_certfile=console.tls_certificate,
        ssl_keyfile=console.tls_key,
    )
    try:
        config.load()
    except OSError as error:
        raise InputError(f"settings console.tls_certificate and tls_key: {error.strerror}") from None
    with _listening(host, port) as listener:
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        try:
            yield f"{'https' if config.is_ssl else 'http'}://{reachable(host)}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def reachable(host: str) -> str:
    """The address that stands for all of a machine's is no destination (RFC 1122, section 3.2.1.3)."""
    return _LOOPBACK.get(host.strip("[]"), host)


def _listening(host: str, port: str) -> socket.socket:
    try:
        family, *_, place = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(place, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(f"{host}:{port}: can't listen there: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
