import gzip
import os
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources import files
from exfilwatch.sensor.tally import Tally
from support.packets import BACK, pcap, qnames, query, response, udp_frame

NAMES = [f"{number * 7919:x}.example.com" for number in range(5000)]
CAPTURE = pcap([udp_frame(query(name)) for name in NAMES])
TABLE = b"ts,client,qname\n" + "".join(f"1700000000,10.0.0.5,{name}\n" for name in NAMES).encode()


def read(tmp_path, content):
    (tmp_path / "misnamed.txt").write_bytes(content)
    tally = Tally()
    return qnames(Batch.join(list(files.read(tmp_path / "misnamed.txt", tally)))), tally


def in_members(content):
    return (
        gzip.compress(content[:5]) + gzip.compress(content[5:999]) + gzip.compress(content[999:]) + bytes(9)
    )


def twice(content):
    return gzip.compress(gzip.compress(content))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, in_members, twice])
@pytest.mark.parametrize("content", [CAPTURE, TABLE], ids=["capture", "table"])
def test_a_file_is_recognised_by_content_and_counted_as_stored(tmp_path, pack, content):
    found, tally = read(tmp_path, pack(content))
    assert found == NAMES
    assert (tally.queries, tally.bytes_read, tally.warnings) == (len(NAMES), len(pack(content)), [])


def test_a_cut_gzip_file_gives_all_that_can_be_unpacked(tmp_path):
    cut = gzip.compress(CAPTURE)[:-9000]
    found, tally = read(tmp_path, cut)
    assert found == read(tmp_path, zlib.decompressobj(31).decompress(cut))[0] != []
    assert "misnamed.txt: the gzip data is cut off" in tally.warnings[0]


@pytest.mark.parametrize("damage", [lambda data: data[:-8] + bytes(8), lambda data: data + b"junk"])
def test_damage_at_the_end_of_gzip_data_loses_nothing(tmp_path, damage):
    found, tally = read(tmp_path, damage(gzip.compress(CAPTURE)))
    (warning,) = tally.warnings
    assert found == NAMES
    assert "the gzip data is corrupt" in warning


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(b"", mtime=0), "empty"),
        (b"\x1f\x8bjunk, and more junk", "gzip data is corrupt"),
        (b"PK\3\4", "zip"),
        (b"\xfd7zXZ\0", "xz"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"BZh91AY&SY", "bzip2"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), ""),
    ],
)
def test_a_foreign_file_is_refused_by_name(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"misnamed.txt.*{cause}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "no such file"), ("", "is a directory"), ("a\nb", "no such")]
)
def test_a_bad_path_is_refused_in_one_line(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        next(files.read(tmp_path / name, Tally()))
    assert str(tmp_path) in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("packed", [False, True])
def test_a_pipe_gives_what_has_arrived(packed):
    exchanges = [(udp_frame(query(name)), udp_frame(response(query(name)), **BACK)) for name in NAMES[:2]]
    content, packer = pcap([*exchanges[0], *exchanges[1]]), zlib.compressobj(wbits=31)
    parts = [content[:-10], content[-10:]]
    if packed:
        parts = [packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) for part in parts]
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "wb", buffering=0) as pipe:
        batches = files.read(Path(f"/dev/fd/{reading}"), Tally())
        for part, name in zip(parts, NAMES, strict=False):
            pipe.write(part)
            assert qnames(next(batches)) == [name]


@pytest.mark.process
def test_a_dash_is_standard_input_and_a_capture_needs_no_heavy_library():
    script = """
import sys
from exfilwatch.sensor import tally
from exfilwatch.sensor.sources import files, merge
count = sum(map(len, merge.read_all([files.STANDARD_INPUT], tally.Tally())))
print(count, *{"pandas", "sklearn", "scapy"} & {*sys.modules})
"""
    done = subprocess.run([sys.executable, "-c", script], input=gzip.compress(CAPTURE), capture_output=True)
    assert done.stdout == b"5000\n", done.stderr
