"""The running service under load from a tap and from dnstap, and beyond its capacity.

    python benchmarks/live.py [tap] [dnstap] [overload] [--seconds 60]

Needs root: it runs in a network namespace of its own. The traffic is simulated, the sender shares
the machine, and checkpoints are written far more often than by default. The service's queues hold
several seconds of traffic, so it must also be level with the sender when the sender stops.
"""

import argparse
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
from typing import NamedTuple

import sender
import traffic
from measuring import Report, generated, require, warm_up
from serving import Served, served

from exfilwatch.appliance.archive import files, losses
from exfilwatch.appliance.store import cases
from exfilwatch.sensor.batch import Batch, Query

TAP_RATE = 100_000
DNSTAP_RATE = 50_000
SECONDS = 60
OVERLOAD_SECONDS = 40
MOST_BACKLOG = 2.0  # seconds of traffic that wait to be scored
MOST_MEGABYTES = 1500
MOST_DELAY = 2.0
_SETTINGS = "checkpoint_seconds = 10\n"
_PATIENCE = 15  # seconds
_CHUNK = 500  # queries that are sent at once
_CONTENT_TYPE = b"protobuf:dnstap.Dnstap"
# Frame Streams control frames.
_START = 2
_READY = 4
_ANSWER = bytes.fromhex("c00c 0001 0001 0000003c 0004 c0000201")  # one address record
_CLONE_NEWNET = 0x40000000


class _Load(NamedTuple):
    name: str
    target: int  # queries a second
    queries: int
    seconds: float
    cpu_before: float  # the service's, in seconds


def tap(report: Report, duration: int) -> None:
    queries = TAP_RATE * duration
    capture = generated("network", queries)
    for command in ("add sender type veth peer name mirror", "set sender up", "set mirror up"):
        subprocess.run(["ip", "link", *command.split()], check=True)
    with served(f'{_SETTINGS}interfaces = ["mirror"]') as service:
        cpu = service.cpu_seconds()
        sender_cpu = time.process_time()
        seconds = sender.send(capture, "sender", 2 * TAP_RATE * 1.01)  # each query has its response
        sender_cpu = time.process_time() - sender_cpu
        _judge(report, service, _Load("Tap", TAP_RATE, queries, seconds, cpu))
        report.note(
            "Tap: the sender, with the kernel's copy into the ring", f"{sender_cpu / seconds:.2f} cores"
        )


def dnstap(report: Report, duration: int) -> None:
    chunks = _chunks("network", DNSTAP_RATE * duration)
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
        seconds = time.monotonic() - began
        _judge(report, service, _Load("dnstap", DNSTAP_RATE, len(chunks) * _CHUNK, seconds, cpu))
        watcher.join()
    delay = moments[1] - moments[0]
    report.check(
        "From a tunnel to its stored case, under that load",
        f"{delay:.2f} s",
        f"{MOST_DELAY:g} s",
        delay <= MOST_DELAY,
    )


def overload(report: Report, _: int) -> None:
    chunks = _chunks("everything", 500_000)
    sent = 0
    with served(f'{_SETTINGS}dnstap = ["127.0.0.1:0"]') as service, _connected(service) as link:
        began = time.monotonic()
        while time.monotonic() - began < OVERLOAD_SECONDS:
            link.sendall(chunks[sent // _CHUNK % len(chunks)])
            sent += _CHUNK
        scored, dropped = _settled(service, sent)
        peak = service.megabytes()
    counts = f"{sent / OVERLOAD_SECONDS:,.0f} a second: {scored:,} scored, {dropped:,} dropped"
    is_counted = dropped > 0 and scored + dropped == sent
    report.check("Overload: long names, each with a new client and domain", counts, "all counted", is_counted)
    report.check("Overload: peak memory", f"{peak:,.0f} MB", f"{MOST_MEGABYTES:,} MB", peak <= MOST_MEGABYTES)


def _judge(report: Report, service: Served, load: _Load) -> None:
    """Call as soon as the last query is sent."""
    name, target, sent, seconds, cpu_before = load
    rate = sent / seconds
    latest = service.status()
    sent_by_then = sent - rate * (time.time() - latest.written)
    backlog = max(sent_by_then - latest.counts.get("scored", 0), 0) / rate
    scored, dropped = _settled(service, sent)
    cpu = service.cpu_seconds() - cpu_before
    figure = f"{rate:,.0f} a second for {seconds:.0f} s: {scored:,} scored, {dropped:,} dropped"
    report.check(name, figure, f"{target:,}, none dropped", rate >= target and scored == sent)
    report.check(
        f"{name}: backlog at the end", f"{backlog:.1f} s", f"{MOST_BACKLOG:g} s", backlog <= MOST_BACKLOG
    )
    archived = _archived(service, scored)
    report.check(f"{name}: archived", f"{archived:,}", "all", archived == sent)
    cost = f"{cpu / seconds:.2f} cores, {1e6 * cpu / sent:.1f} microseconds a query"
    report.note(f"{name}: cost", f"{cost}, {service.megabytes():,.0f} MB at the peak")


def _archived(service: Served, scored: int) -> int:
    root = service.folder / "state" / files.FOLDER
    deadline = time.monotonic() + _PATIENCE
    while files.next_serial(root) < scored and time.monotonic() < deadline:
        time.sleep(0.2)
    return files.next_serial(root) - sum(loss.queries for loss in losses.read(root))


def _settled(service: Served, sent: int) -> tuple[int, int]:
    """The queries scored and dropped, once all are accounted for or nothing changes any more."""
    counts = (0, 0)
    since = time.monotonic()
    while sum(counts) < sent and time.monotonic() - since < _PATIENCE:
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
    """A CLIENT_QUERY and a CLIENT_RESPONSE for each query, timed as if at DNSTAP_RATE. See dnstap.proto."""
    frames = []
    for row, (high, low) in enumerate(batch.client.tolist()):
        seconds, part = divmod(serial + row, DNSTAP_RATE)
        number = (serial + row) % (1 << 16)
        question = batch.name(row) + struct.pack(">BHH", 0, batch.qtype[row], 1)
        query = struct.pack(">6H", number, 0x100, 1, 0, 0, 0) + question
        response = struct.pack(">6H", number, 0x8180, 1, 1, 0, 0) + question + _ANSWER
        client = struct.pack(">QQ", high, low) if high else struct.pack(">I", low & 0xFFFFFFFF)
        shared = _field(4, client) + b"\x40" + _varint(int(traffic.START) + seconds)
        shared += b"\x4d" + struct.pack("<I", part * 10**9 // DNSTAP_RATE)
        for message in (
            b"\x08\x05" + shared + _field(10, query),
            b"\x08\x06" + shared + _field(14, response),
        ):
            body = _field(14, message) + b"\x78\x01"
            frames.append(struct.pack(">I", len(body)) + body)
    return b"".join(frames)


def _field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def main() -> None:
    measures = {measure.__name__: measure for measure in (tap, dnstap, overload)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(measures))
    parser.add_argument("--seconds", type=int, default=SECONDS)
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - measures.keys():
        parser.error(f"choose from {', '.join(measures)}, not {', '.join(unknown)}")
    require("ip")
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
        sys.exit("this benchmark needs root, to make a network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    warm_up()
    report = Report("Live")
    for name in arguments.measures:
        measures[name](report, arguments.seconds)
    report.finish()


if __name__ == "__main__":
    main()
