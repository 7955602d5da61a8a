import json
import shutil
import subprocess

import dns.message
import numpy as np
import pytest
from scapy.layers.inet import UDP
from scapy.utils import rdpcap

from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.mixed import attacked_days
from exfilwatch.datasets.writers.files import write_pcap, write_table
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch, Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources import files
from exfilwatch.sensor.tally import Tally

ODD_NAMES = [
    r"=cmd\,\"a\.b\009\010\255\\.example.com",
    "-1.example.com",
    ".",
    ".".join(["a" * 50] * 4 + ["b" * 49]),
]


@pytest.fixture(scope="module")
def days():
    found = [batch for batch, _ in attacked_days(Network(30, queries_per_day=1500), 2, "mixed", 0.3)]
    types = (1, 2, 5, 6, 10, 12, 15, 16, 28, 33, 65, 65399)
    odd = [
        Query(found[-1].ts[-1] + 1, client, name, qtype, server, EXFIL)
        for client, server in (("10.0.0.1", "10.9.9.9"), ("fd00::1", "fd00::9"))
        for name in ODD_NAMES
        for qtype in types
    ]
    return [*found, Batch.from_queries(odd)]


def read(path):
    return Batch.join(list(files.read(path, Tally())))


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.pcap", "out.pcap.gz"])
def test_the_sensor_reads_back_what_was_written(tmp_path, days, name):
    whole, is_capture = Batch.join(days), "pcap" in name
    assert (write_pcap if is_capture else write_table)(tmp_path / name, days) == len(whole)
    found = read(tmp_path / name)
    for column in ("client", "qtype", "names", "offsets", "server" if is_capture else "label"):
        assert np.array_equal(getattr(found, column), getattr(whole, column)), column
    assert np.abs(found.ts - whole.ts).max() < 2e-6


def test_no_name_is_a_formula_or_breaks_a_row(tmp_path):
    write_table(
        tmp_path / "out.csv", [Batch.from_queries(Query(1, "::1", n, 1, "", BENIGN) for n in ODD_NAMES)]
    )
    rows = [line.split(",") for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert [len(row) for row in rows] == [5] * 5
    assert not any(row[2].startswith(tuple('=+-@"')) for row in rows)


def test_every_query_gets_a_valid_response_in_time_order(tmp_path, days):
    batches = [days[0].slice(0, 100), days[0].slice(100, 200), days[-1]]
    write_pcap(tmp_path / "out.pcap", batches)
    packets = rdpcap(str(tmp_path / "out.pcap"))
    assert [packet.time for packet in packets] == sorted(packet.time for packet in packets)
    waiting, ports = {}, set()
    for packet in packets:
        udp = packet[UDP]
        message = dns.message.from_wire(udp.original[8:])
        if udp.dport == 53:
            waiting[udp.sport, message.id] = message
            ports.add(udp.sport)
        else:
            assert waiting.pop((udp.dport, message.id)).is_response(message)
    assert not waiting
    assert len(ports) > 0.9 * sum(map(len, batches))


@pytest.mark.system
def test_tshark_finds_every_checksum_right_and_nothing_malformed(tmp_path, days):
    count = write_pcap(tmp_path / "out.pcap", days)
    checks = ["-o", "ip.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE"]
    good = "dns && udp.checksum.status == 1 && (ipv6 || ip.checksum.status == 1) && !_ws.malformed"
    command = [
        tool("tshark"),
        "-n",
        "-r",
        tmp_path / "out.pcap",
        *checks,
        "-Y",
        good,
        "-Tfields",
        "-eudp.length",
    ]
    assert len(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()) == 2 * count


@pytest.mark.system
def test_suricata_logs_every_query_and_response(tmp_path, days):
    count = write_pcap(tmp_path / "out.pcap", days[:2])
    (tmp_path / "suricata.yaml").write_text(
        "%YAML 1.1\n---\noutputs:\n  - eve-log:\n      enabled: yes\n      filename: eve.json\n"
        "      types: [dns, anomaly]\n"
    )
    command = [tool("suricata"), "-c", "suricata.yaml", "-r", "out.pcap", "-l", ".", "--runmode", "single"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    events = [json.loads(line)["event_type"] for line in (tmp_path / "eve.json").read_bytes().splitlines()]
    assert events == ["dns"] * 2 * count


def test_a_failure_leaves_the_old_file_alone(tmp_path, days):
    def failing():
        yield days[0]
        raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(tmp_path / "out.csv", failing())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"out\.csv: No such file"):
        write_table(tmp_path / "missing" / "out.csv", [])
