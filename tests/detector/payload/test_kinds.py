import random

import pytest

from exfilwatch.detector.payload.kinds import identify
from exfilwatch.detector.payload.payload import Doubt, Kind
from support.payloads import png, private_key

KEY = private_key(random.Random(1))
IMAGE = png(random.Random(2))


@pytest.mark.parametrize(
    ("data", "kind", "extension"),
    [
        (KEY, Kind.PRIVATE_KEY, "txt"),
        (KEY[200:], Kind.PRIVATE_KEY, "txt"),
        (KEY.decode().encode("utf-16"), Kind.PRIVATE_KEY, "txt"),
        (b"id".ljust(257, b"\0") + b"ustar\0" + KEY, Kind.PRIVATE_KEY, "tar"),
        (b"root:$6$saltsalt$" + b"Ab1." * 20 + b":19000:0:::\n", Kind.CREDENTIALS, "txt"),
        (b"DB_PASSWORD=s3cr3t!x\n", Kind.CREDENTIALS, "txt"),
        (b'{"user": "ann", "password": "tulips"}', Kind.CREDENTIALS, "txt"),
        (b"postgres://ann:tulips@db/sales", Kind.CREDENTIALS, "txt"),
        (b"root:x:0:0:root:/root:/bin/bash\n", Kind.TEXT, "txt"),
        (b"passwd: files systemd\nPWD=/root\n", Kind.TEXT, "txt"),
        (b"Password: \nsu: Authentication failure\n", Kind.TEXT, "txt"),
        (b"passwd: password updated successfully\n", Kind.TEXT, "txt"),
        (b"A key starts with -----BEGIN RSA PRIVATE KEY----- and so on.", Kind.TEXT, "txt"),
        (KEY.replace(b"RSA PRIVATE", b"PUBLIC"), Kind.TEXT, "txt"),
        ("Отчёт за третий квартал".encode(), Kind.TEXT, "txt"),
        (b"<svg onload='alert(1)'></svg>", Kind.TEXT, "txt"),
        (IMAGE, Kind.IMAGE, "png"),
        (b"%PDF-1.7\n", Kind.DOCUMENT, "pdf"),
        (b"PK\x03\x04" + bytes(40), Kind.ARCHIVE, "zip"),
        (b"MZ\x90\0" + bytes(40), Kind.PROGRAM, "bin"),
        (random.Random(3).randbytes(64), Kind.ENCRYPTED, "bin"),
        (random.Random(3).randbytes(9000), Kind.ENCRYPTED, "bin"),
        (bytes(range(8)) * 50, Kind.UNKNOWN, "bin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bytes_are_called_what_they_are(data, kind, extension):
    payload = identify(data, "hex", 0)
    assert (payload.kind, payload.extension) == (kind, extension)


@pytest.mark.parametrize(
    ("data", "doubts"),
    [
        (IMAGE, ()),
        (IMAGE[:-20], (Doubt.UNFINISHED,)),
        (IMAGE[:100] + bytes(4) + IMAGE[104:], (Doubt.DAMAGED,)),
        (KEY[:300], (Doubt.UNFINISHED,)),
    ],
    ids=["whole", "cut image", "damaged image", "cut key"],
)
def test_a_file_tells_whether_it_is_whole(data, doubts):
    assert identify(data, "hex", 0).doubts == doubts
