"""The listening socket that an address names."""

import contextlib
import os
import re
import socket
import stat
from pathlib import Path

from exfilwatch.sensor.errors import InputError

SOCKET_MODE = 0o660  # the resolver gets in through the group
PROBE_SECONDS = 1.0
MAX_PORT = 0xFFFF

_HOST_AND_PORT = re.compile(r"\[?([^/\[\]]*)\]?:([^/:]*)")


class BoundSocket:
    """Listens on "HOST:PORT" or at a path. Raises InputError."""

    def __init__(self, address: str, protocol: str = "dnstap") -> None:
        self.address = address
        self._file: tuple[Path, os.stat_result] | None = None
        try:
            tcp = _HOST_AND_PORT.fullmatch(address)
            self.socket = self._tcp(tcp[1], tcp[2]) if tcp else self._unix(Path(address))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{address}: can't listen for {protocol}: {cause}") from None
        self.socket.setblocking(False)

    def close(self) -> None:
        if self._file:
            path, ours = self._file
            self._file = None
            with contextlib.suppress(OSError):
                if os.path.samestat(path.lstat(), ours):
                    path.unlink()
        self.socket.close()

    def _tcp(self, host: str, port: str) -> socket.socket:
        # No default host: senders aren't authenticated, so listening everywhere must be asked for.
        if not host or not port.isdigit() or int(port) > MAX_PORT:
            raise ValueError("give HOST:PORT, such as 127.0.0.1:6000, or the path of a socket")
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        server = socket.create_server(place, family=family)
        self.address = f"{self.address.rpartition(':')[0]}:{server.getsockname()[1]}"
        return server

    def _unix(self, path: Path) -> socket.socket:
        _remove_if_stale(path)
        with contextlib.ExitStack() as on_failure:
            server = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(str(path))
            path.chmod(SOCKET_MODE)  # before listen, so that nobody connects under another mode
            server.listen()
            self._file = path.absolute(), path.lstat()
            on_failure.pop_all()
        return server


def _remove_if_stale(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise ValueError("the path exists and is no socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(PROBE_SECONDS)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
        else:
            raise ValueError("another program is listening there")
