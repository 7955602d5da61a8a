"""Packets in, queries out.

    pcap, pcapng or the tap ─▶ frames ─▶ layers ─▶ payloads ─▶ exchanges ─▶ batch
                                                      │            ▲
                                                      └▶ in_order ─┴─ reassembly

Each arrow is a table whose rows point into one buffer of captured bytes, so a packet is not copied on
the way. Kernels fill the tables. `links` and `layers` take off one header at a time, with a short
function for each protocol, until they reach what was sent to or from port 53, or a reason to skip the
packet. `decoder` drives these steps.

IP fragments, and TCP towards port 53, are joined by a kernel for as long as they come in order
(`in_order`). Only the rest goes through plain Python (`reassembly`, `fragments`, `tcp`), and waits in
the bounded tables of `pending`. Whatever must leave such a table early is still searched for a
question, so a flood can't hide a query that had already arrived.
"""

from collections.abc import Iterator
from io import BufferedIOBase

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.capture import pcap, pcapng
from exfilwatch.sensor.formats.capture.decoder import Decoder
from exfilwatch.sensor.formats.capture.frames import Damaged, Window
from exfilwatch.sensor.tally import Tally


def recognises(start: bytes) -> bool:
    """Whether a file that starts with these bytes, at least twelve if it has them, is a capture."""
    return pcap.recognises(start) or pcapng.recognises(start)


def read(stream: BufferedIOBase, source_name: str, tally: Tally) -> Iterator[Batch]:
    """The queries and strays of a capture, in packet order, as they arrive.

    Adds to the tally's packets, skips and warnings; bytes and queries are the caller's to count.
    """
    return filter(lambda batch: len(batch) or len(batch.strays), _batches(stream, source_name, tally))


def _batches(stream: BufferedIOBase, source_name: str, tally: Tally) -> Iterator[Batch]:
    window = Window(stream)
    window.fill(pcap.FILE_HEADER)
    start = window.data[: pcap.FILE_HEADER].tobytes()
    if not recognises(start):
        raise InputError(f"{source_name}: not a pcap or pcapng capture")
    if len(start) < pcap.FILE_HEADER:
        raise InputError(f"{source_name}: the capture is cut off inside its header")
    if pcap.recognises(start):
        tables = pcap.read(window, source_name)
    else:
        tables = pcapng.read(window, source_name, tally)
    decoder = Decoder(tally)
    packets = 0
    try:
        for data, frames in tables:
            packets += len(frames)
            yield decoder.decode(data, frames)
    except Damaged as damage:
        tally.warnings.append(f"{source_name}: {damage}; only the {packets:,} packets before that were read")
    yield decoder.finish()
