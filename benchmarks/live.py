"""The running service under load from a tap and from dnstap, and beyond its capacity.

Needs root: it runs in a network namespace of its own. The traffic is simulated, the sender shares
the machine, and checkpoints are written far more often than by default.
"""

import ctypes
import random
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import sender
import traffic
from measuring import Report, generated, require, warm_up
from serving import Served, served

from exfilwatch.appliance.store import cases
from exfilwatch.sensor.batch import Batch, Query

TAP_RATE = 100_000
DNSTAP_RATE = 50_000
SECONDS = 20
MOST_MEGABYTES = 1500
MOST_DELAY = 2.0
_SETTINGS = "checkpoint_seconds = 10\n"
_CHUNK = 500  # frames that are sent at once
_CONTENT_TYPE = b"protobuf:dnstap.Dnstap"
# Frame Streams control frames.
_START = 2
_READY = 4
_CLONE_NEWNET = 0x40000000


def tap(report: Report) -> None:
    queries = TAP_RATE * SECONDS
    capture = generated("network", queries)
    for command in ("add sender type veth peer name mirror", "set sender up", "set mirror up"):
        subprocess.run(["ip", "link", *command.split()], check=True)
    with served(f'{_SETTINGS}interfaces = ["mirror"]') as service:
        cpu = service.cpu_seconds()
        seconds = sender.send(capture, "sender", 2 * TAP_RATE * 1.01)  # each query has its response
        _judge(report, "Tap", service, queries, seconds, cpu, TAP_RATE)


def dnstap(report: Report) -> None:
    chunks = _chunks("network", DNSTAP_RATE * SECONDS)
    middle = len(chunks) // 2
    moments = []
    rng = random.Random(0)
    tunnel = Batch.from_queries(
        Query(0, "10.9.9.9", f"{rng.randbytes(28).hex()}.probe.org") for _ in range(_CHUNK)
    )
    chunks[middle] = _frames(tunnel, middle * _CHUNK)
    with served(f'{_SETTINGS}dnstap = ["127.0.0.1:0"]') as service, _connected(service) as link:
        cpu = service.cpu_seconds()
        began = time.monotonic()
        watcher = threading.Thread(target=lambda: moments.append(_when_stored(service, "probe.org")))
        for number, chunk in enumerate(chunks):
            time.sleep(max(began + number * _CHUNK / DNSTAP_RATE / 1.01 - time.monotonic(), 0))
            link.sendall(chunk)
            if number == middle:
                moments.append(time.monotonic())
                watcher.start()
        _judge(report, "dnstap", service, len(chunks) * _CHUNK, time.monotonic() - began, cpu, DNSTAP_RATE)
        watcher.join()
    delay = moments[1] - moments[0]
    report.check(
        "From a tunnel to its stored case, under that load",
        f"{delay:.2f} s",
        f"{MOST_DELAY:g} s",
        delay <= MOST_DELAY,
    )


def overload(report: Report) -> None:
    chunks = _chunks("everything", 500_000)
    sent = 0
    with served(f'{_SETTINGS}dnstap = ["127.0.0.1:0"]') as service, _connected(service) as link:
        began = time.monotonic()
        while time.monotonic() - began < 2 * SECONDS:
            link.sendall(chunks[sent // _CHUNK % len(chunks)])
            sent += _CHUNK
        scored, dropped = _settled(service, sent)
        peak = service.megabytes()
    counts = f"{sent / (2 * SECONDS):,.0f} a second: {scored:,} scored, {dropped:,} dropped"
    is_counted = dropped > 0 and scored + dropped == sent
    report.check("Overload: long names, each with a new client and domain", counts, "all counted", is_counted)
    report.check("Overload: peak memory", f"{peak:,.0f} MB", f"{MOST_MEGABYTES:,} MB", peak <= MOST_MEGABYTES)


def _judge(
    report: Report, name: str, service: Served, sent: int, seconds: float, cpu: float, target: int
) -> None:
    scored, dropped = _settled(service, sent)
    figure = f"{sent / seconds:,.0f} a second for {seconds:.0f} s: {scored:,} scored, {dropped:,} dropped"
    report.check(name, figure, f"{target:,}, none dropped", sent / seconds >= target and scored == sent)
    cost = f"{(service.cpu_seconds() - cpu) / seconds:.2f} cores, {service.megabytes():,.0f} MB at the peak"
    report.note(f"{name}: cost", cost)


def _settled(service: Served, sent: int) -> tuple[int, int]:
    """The queries scored and dropped, once all are accounted for or nothing changes any more."""
    counts = (0, 0)
    since = time.monotonic()
    while sum(counts) < sent and time.monotonic() - since < 15:
        time.sleep(0.2)
        if (latest := (service.scored(), service.status().sources[0].dropped)) != counts:
            counts = latest
            since = time.monotonic()
    return counts


def _when_stored(service: Served, domain: str) -> float:
    def is_stored() -> int:
        with service.database.reading() as connection:
            return cases.count(connection, cases.Filter(domain=domain))

    service.wait(is_stored)
    return time.monotonic()


@contextmanager
def _connected(service: Served) -> Iterator[socket.socket]:
    port = int(service.status().sources[0].name.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(_control(_READY))
        link.recv(100)
        link.sendall(_control(_START))
        yield link


def _control(kind: int) -> bytes:
    return struct.pack(">5I", 0, 12 + len(_CONTENT_TYPE), kind, 1, len(_CONTENT_TYPE)) + _CONTENT_TYPE


def _chunks(kind: str, queries: int) -> list[bytes]:
    batch = Batch.join(list(traffic.first(traffic.KINDS[kind](), queries)))
    return [_frames(batch.slice(at, at + _CHUNK), at) for at in range(0, queries, _CHUNK)]


def _frames(batch: Batch, serial: int) -> bytes:
    """A CLIENT_QUERY for each query, timed as if they came at DNSTAP_RATE. See dnstap.proto."""
    frames = []
    for row, (high, low) in enumerate(batch.client.tolist()):
        seconds, part = divmod(serial + row, DNSTAP_RATE)
        question = (
            struct.pack(">6H", 1, 0x100, 1, 0, 0, 0)
            + batch.name(row)
            + struct.pack(">BHH", 0, batch.qtype[row], 1)
        )
        client = struct.pack(">QQ", high, low) if high else struct.pack(">I", low & 0xFFFFFFFF)
        message = b"\x08\x05" + _field(4, client) + b"\x40" + _varint(int(traffic.START) + seconds)
        message += b"\x4d" + struct.pack("<I", part * 10**9 // DNSTAP_RATE) + _field(10, question)
        body = _field(14, message) + b"\x78\x01"
        frames.append(struct.pack(">I", len(body)) + body)
    return b"".join(frames)


def _field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def main() -> None:
    require("ip")
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
        sys.exit("this benchmark needs root, to make a network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    warm_up()
    report = Report("Live")
    for measure in (tap, dnstap, overload):
        measure(report)
    report.finish()


if __name__ == "__main__":
    main()
