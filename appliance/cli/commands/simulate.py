"""`exfilwatch simulate`: made-up, labelled traffic in a file."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.sensor.batch import Batch

MAX_DAYS = 3650


class Exfil(StrEnum):
    none = "none"
    loud = "loud"
    obfuscated = "obfuscated"
    mixed = "mixed"


def simulate(
    out: Annotated[Path, Option(help="A .csv, .tsv or .pcap file; add .gz to compress it.", metavar="FILE")],
    hosts: Annotated[int, Option(help="Hosts in the network.")] = 300,
    days: Annotated[int, Option(help="Days, from a Monday.")] = 1,
    seed: Annotated[int, Option(help="The same seed gives the same file.")] = 0,
    queries_per_day: Annotated[
        int | None, Option(help="Benign queries of the whole network.  [default: 330 a host]")
    ] = None,
    exfil: Annotated[Exfil, Option(help="The kind of exfiltration; mixed draws from all.")] = Exfil.mixed,
    attack_share: Annotated[float, Option(help="Exfiltration's part of all queries.")] = 0.01,
    length: Annotated[int, Option(help="Obfuscated: most characters of data in a name.")] = 24,
    words: Annotated[bool, Option(help="Obfuscated: a three-letter word for each character.")] = True,
    gap: Annotated[float, Option(help="Obfuscated: mean seconds between queries.")] = 120,
    domains: Annotated[int, Option(help="Obfuscated: domains in rotation.")] = 3,
) -> None:
    """Write simulated traffic to a file, and list the tunnels in it. Nothing is sent."""
    for option, value, low, high in (
        ("--days", days, 1, MAX_DAYS),
        ("--seed", seed, 0, 2**32),
        ("--attack-share", attack_share, 0, 0.5),
        ("--length", length, 3, 220),
        ("--gap", gap, 0.001, 7200),
        ("--domains", domains, 1, 100),
    ):
        if not low <= value <= high:
            raise InputError(f"{option} must be from {low} to {high}, not {value}")

    from exfilwatch.datasets.exfil.campaigns import Kind, Obfuscation
    from exfilwatch.datasets.network.days import Network
    from exfilwatch.datasets.scenarios.mixed import attacked_days
    from exfilwatch.datasets.writers.files import writer_for

    write = writer_for(out)
    network = Network(hosts, seed, queries_per_day)
    kind = cast(Kind, exfil.value)
    share = 0 if exfil is Exfil.none else attack_share

    def batches() -> Iterator["Batch"]:
        print("day\tfamily\tqueries\tclients\tdomains")
        traffic = attacked_days(network, days, kind, share, Obfuscation(length, words, gap, domains))
        for day, (batch, campaigns) in enumerate(traffic, 1):
            for one in campaigns:
                print(day, one.family, one.queries, ",".join(one.clients), ",".join(one.domains), sep="\t")
            yield batch

    print(f"Wrote {write(out, batches()):,} simulated queries to {out}", file=sys.stderr)
