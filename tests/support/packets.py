"""Packets and capture files for tests, as plain bytes: quick enough to make by the hundred thousand."""

import io
import socket
import struct

import dns.name

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats import capture
from exfilwatch.sensor.tally import Tally

CLIENT, SERVER, START = "10.0.0.5", "10.0.0.53", 1_700_000_000
SYN, ACK = 0x02, 0x10
BACK = {"sport": 53, "dport": 40000, "client": SERVER, "server": CLIENT}  # the options of a response's frame


def query(name="a.example.com", qtype=1, flags=0x0100, id=0x1234):
    question = dns.name.from_text(name).to_wire() + struct.pack("!HH", qtype, 1)
    return struct.pack("!6H", id, flags, 1, 0, 0, 0) + question


def response(asked, rcode=0, sizes=()):
    """To a query with no records. It has a NULL record with data of each size."""
    header = asked[:2] + struct.pack("!5H", 0x8180 | rcode, int.from_bytes(asked[4:6]), len(sizes), 0, 0)
    records = (struct.pack("!HHHIH", 0xC00C, 10, 1, 0, size) + bytes(size) for size in sizes)
    return header + asked[12:] + b"".join(records)


def prefixed(message):
    """As DNS goes over TCP."""
    return len(message).to_bytes(2) + message


def udp(payload, sport=40000, dport=53):
    return struct.pack("!4H", sport, dport, 8 + len(payload), 0) + payload


def ip_frame(payload, protocol=17, client=CLIENT, server=SERVER, identification=0, offset=0, more=False):
    """Ethernet and IPv4, with no checksum."""
    fragment = more << 13 | offset // 8
    header = struct.pack("!BxHHHBB2x", 0x45, 20 + len(payload), identification, fragment, 64, protocol)
    addresses = socket.inet_aton(client) + socket.inet_aton(server)
    return bytes.fromhex("020000000002 020000000001 0800") + header + addresses + payload


def udp_frame(payload, sport=40000, dport=53, **ip):
    return ip_frame(udp(payload, sport, dport), **ip)


def tcp_frame(payload, sequence, flags=ACK, sport=40000, dport=53, **ip):
    header = struct.pack("!HHI4xBB6x", sport, dport, sequence % 2**32, 5 << 4, flags)
    return ip_frame(header + payload, 6, **ip)


def fragment_frames(payload, size, **ip):
    return [
        ip_frame(payload[at : at + size], offset=at, more=at + size < len(payload), **ip)
        for at in range(0, len(payload), size)
    ]


def pcap(frames, times=None, link=1):
    """Unless times are given, the frames are a millisecond apart."""
    times = times or [START + number / 1000 for number in range(len(frames))]
    records = (
        struct.pack("<4I", *divmod(round(time * 10**6), 10**6), len(frame), len(frame)) + frame
        for time, frame in zip(times, map(bytes, frames), strict=True)
    )
    return struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 262144, link) + b"".join(records)


def block(kind, body, order="<"):
    """One block of a pcapng file."""
    body += bytes(-len(body) % 4)
    return struct.pack(f"{order}II", kind, len(body) + 12) + body + struct.pack(f"{order}I", len(body) + 12)


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=1, resolution=6, offset=0, order="<"):
    return block(1, struct.pack(f"{order}H6x HHB3x HHq 4x", link, 9, 1, resolution, 14, 8, offset), order)


def packet_block(frame, ticks=START * 10**6, number=0, order="<"):
    header = struct.pack(f"{order}5I", number, *divmod(ticks, 2**32), len(frame), len(frame))
    return block(6, header + frame, order)


class Trickle(io.BytesIO):
    """A stream that gives a few bytes at a time, as a pipe may."""

    def __init__(self, content, step):
        super().__init__(content)
        self.step = step

    def readinto1(self, buffer):
        return self.readinto(buffer[: self.step])


def decode(content, step=None):
    """All that a capture holds, as one batch, and its tally."""
    tally = Tally()
    stream = Trickle(content, step) if step else io.BytesIO(content)
    return Batch.join(list(capture.read(stream, "test.pcap", tally))), tally


def outcomes(batch):
    return list(zip(batch.rcode.tolist(), batch.answer_bytes.tolist(), strict=True))


def qnames(batch):
    return [each.qname for each in batch.to_queries()]
