"""Send a capture's frames from an interface, at a steady rate.

tcpreplay makes a system call for each frame and spins on the clock between them, which takes most of a
core at 200,000 frames a second. This sends a burst in one call, and sleeps between bursts.
"""

import ctypes
import os
import socket
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.capture import pcap
from exfilwatch.sensor.formats.capture.frames import Window

_BURST = 500  # frames
_SOL_PACKET = 263
_QDISC_BYPASS = 20

# `struct iovec` and `struct mmsghdr` of 64-bit Linux, with only the fields that are set.
_VECTOR = np.dtype([("base", "u8"), ("length", "u8")])
_HEADER = np.dtype(
    {"names": ["vectors", "count"], "formats": ["u8", "u8"], "offsets": [16, 24], "itemsize": 64}
)

_LIBC = ctypes.CDLL(None, use_errno=True)


def send(capture: Path, interface: str, rate: float) -> float:
    """Gives the seconds that it took. `rate` is in frames a second."""
    vectors = np.zeros(_BURST, _VECTOR)
    headers = np.zeros(_BURST, _HEADER)
    headers["vectors"] = vectors.ctypes.data + _VECTOR.itemsize * np.arange(_BURST)
    headers["count"] = 1
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as link, capture.open("rb") as file:
        link.setsockopt(_SOL_PACKET, _QDISC_BYPASS, 1)
        link.bind((interface, 0))
        window = Window(file)
        window.fill(pcap.FILE_HEADER)
        began = None
        sent = 0
        for data, frames in pcap.read(window, capture.name):
            began = began or time.monotonic()
            for start in range(0, len(frames), _BURST):
                burst = frames[start : start + _BURST]
                vectors["base"][: len(burst)] = data.ctypes.data + burst["start"]
                vectors["length"][: len(burst)] = burst["end"] - burst["start"]
                time.sleep(max(began + sent / rate - time.monotonic(), 0))
                _send_all(link, headers[: len(burst)])
                sent += len(burst)
    return time.monotonic() - began if began else 0.0


def _send_all(link: socket.socket, headers: NDArray[np.void]) -> None:
    while len(headers):
        count = _LIBC.sendmmsg(link.fileno(), ctypes.c_void_p(headers.ctypes.data), len(headers), 0)
        if count < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        headers = headers[count:]
