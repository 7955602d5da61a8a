"""The programs that exfilwatch is timed beside."""

import json
import sys
import tempfile
from pathlib import Path

from measuring import Command, run

TSHARK_QUERIES = 100_000
_SURICATA = Path(__file__).parent / "suricata"
_LEAST_PARSED = 0.9  # of two messages for each query; it fails to recognise a few real flows


def suricata(capture: Path, queries: int, cores: int = 1) -> float:
    """Seconds. With more than one core, those of the faster of its two ways to read a file."""
    modes = ["single"] if cores == 1 else ["single", "autofp"]
    return min(_suricata(capture, queries, cores, mode) for mode in modes)


def _suricata(capture: Path, queries: int, cores: int, mode: str) -> float:
    """Checksums are not verified, since replay doesn't verify them."""
    with tempfile.TemporaryDirectory() as logs:
        setup: Command = ["-c", _SURICATA / "suricata.yaml", "-S", _SURICATA / "dns.rules", "-l", logs]
        done = run(["suricata", *setup, "--runmode", mode, "-k", "none", "-r", capture], cores=cores)
        stats = json.loads(Path(logs, "stats.json").read_text().splitlines()[-1])["stats"]
    # It makes a transaction of each query and of each response.
    parsed = stats["app_layer"]["tx"]["dns_udp"] + stats["app_layer"]["tx"]["dns_tcp"]
    rules = stats["detect"]["engines"][0]["rules_loaded"]
    if parsed < _LEAST_PARSED * 2 * queries or rules != 1:
        sys.exit(f"Suricata parsed {parsed:,} DNS messages for {queries:,} queries, with {rules} rules")
    return done.seconds


def tshark_rate(capture: Path) -> float:
    """Queries a second over the first part of the capture, without the time that it takes to start."""
    command: Command = ["tshark", "-n", "-r", capture, "-T", "fields", "-e", "dns.flags.response"]
    start = run([*command, "-c", "1"]).seconds
    with tempfile.TemporaryFile() as out:
        seconds = run([*command, "-c", str(2 * TSHARK_QUERIES)], stdout=out).seconds
        out.seek(0)
        queries = sum(flag in (b"0", b"False") for flag in out.read().split())
    if queries < 0.9 * TSHARK_QUERIES:
        sys.exit(f"tshark found {queries:,} queries in {2 * TSHARK_QUERIES:,} packets")
    return queries / (seconds - start)
