"""The shipped recipe on real captures and networks, cross-validated.

    python benchmarks/real_traffic.py ../shared/traffic

Each fold is scored, by the traffic folder's own scorer, with a model that saw none of the fold's
repositories and none of its families. docs/model-card.md has the figures.
"""

import argparse
import csv
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from measuring import EXFILWATCH, Report

FOLDS = 3
FORWARDER = "10.255.0.53"
Entry = dict[str, str]  # a row of a manifest


class Score(NamedTuple):
    """What the scorer found, in one folder or summed over several."""

    caught: int
    captures: int
    missed: list[str]  # files
    families_missed: list[str]
    false_domains: int
    benign_domains: int
    hard_flagged: int
    hard: int
    medians: list[float]  # of the names before a case, for each folder

    def __str__(self) -> str:
        medians = ", ".join(f"{median:g}" for median in self.medians)
        return (
            f"{self.caught} of {self.captures} captures, after a median of {medians} names; "
            f"{self.false_domains} of {self.benign_domains:,} benign domains; "
            f"{self.hard_flagged} of {self.hard} hard files"
        )


class Trial(NamedTuple):
    is_popular: bool = False  # tunnels get the names of well-known domains
    is_forwarded: bool = False  # every query comes from one listed forwarder
    sensitivity: str = "normal"


def folds_of(entries: list[Entry]) -> list[list[Entry]]:
    """Files that share a repository or a family are in one fold."""
    groups: list[list[Entry]] = []
    for entry in entries:
        related = [group for group in groups if any(_are_related(entry, other) for other in group)]
        groups = [group for group in groups if group not in related]
        groups.append([entry, *(other for group in related for other in group)])
    folds: list[list[Entry]] = [[] for _ in range(FOLDS)]
    for group in sorted(groups, key=len, reverse=True):
        min(folds, key=len).extend(group)
    return [[entry for entry in entries if entry in fold] for fold in folds]


def _are_related(one: Entry, other: Entry) -> bool:
    return one["repo"] == other["repo"] or one["family"] == other["family"] != ""


def write_fold(entries: list[Entry], traffic: Path, folder: Path) -> None:
    """A manifest that the scorer can read."""
    folder.mkdir()
    for name in {Path(entry["file"]).parts[0] for entry in entries}:
        (folder / name).symlink_to(traffic / name)
    with (folder / "MANIFEST.tsv").open("w") as lines:
        table = csv.DictWriter(lines, entries[0], delimiter="\t")
        table.writeheader()
        table.writerows(entry for entry in entries if not _is_empty_tunnel(entry, traffic))


def _is_empty_tunnel(entry: Entry, traffic: Path) -> bool:
    """A few captures of tunnels hold no tunnel query, and the scorer stops at them."""
    if entry["kind"] != "exfil":
        return False
    with gzip.open(traffic / entry["file"], "rt") as lines:
        rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
        return all(row["label"] != "exfil" for row in rows)


def score(traffic: Path, folder: Path, model: Path, trial: Trial) -> Score:
    command = [sys.executable, __file__, "--as-forwarder"] if trial.is_forwarded else [EXFILWATCH]
    with_model = ["sh", "-c", 'exec "$@" --model "$0"', model, *command]
    settings = {
        "EXFILWATCH_FORWARDERS": json.dumps([FORWARDER] * trial.is_forwarded),
        "EXFILWATCH_SENSITIVITY": trial.sensitivity,
    }
    scorer = [traffic / "score", *["--popular"] * trial.is_popular, folder, *with_model]
    *lines, last = subprocess.check_output(scorer, text=True, env=os.environ | settings).splitlines()
    found: dict[str, Any] = json.loads(last)
    missed = [line.removeprefix("missed ") for line in lines if line.startswith("missed ")]
    return Score(medians=[found.pop("median_names_before_case")], missed=missed, **found)


def replay_as_forwarder(table: Path, options: list[str]) -> None:
    """Stands in for `replay --json`.

    The scorer finds a capture's cases by its clients, so each case gets back the clients that asked
    for its domains, or for its sample names if it has none.
    """
    header, *rows = (line.split("\t") for line in table.read_text().splitlines())
    text = "\n".join(map("\t".join, [header, *([ts, FORWARDER, *rest] for ts, _, *rest in rows)]))
    replay = [EXFILWATCH, "replay", "--json", *options, "-"]
    for line in subprocess.check_output(replay, input=text, text=True).splitlines():
        case = json.loads(line)
        zones = tuple(f".{name.lower()}" for name in case["domains"] or case["samples"])
        clients = {client for _, client, name, _ in rows if f".{name.lower()}".endswith(zones)}
        print(json.dumps(case | {"clients": sorted(clients)}))


def fit_folds(traffic: Path, work: Path) -> list[Path]:
    """A folder for each fold, with its manifest and its model."""
    # Imported here, since the scorer starts this file again for each replay behind a forwarder.
    from exfilwatch.trainer.shipped.corpus import Corpus, manifest
    from exfilwatch.trainer.shipped.recipe import Builder

    builder = Builder(Corpus(traffic))
    folders = [work / str(number) for number in range(FOLDS)]
    for folder, entries in zip(folders, folds_of(manifest(traffic)), strict=True):
        write_fold(entries, traffic, folder)
        repositories = {entry["repo"] for entry in entries}
        families = {entry["family"] for entry in entries} - {""}
        (folder / "model").write_bytes(builder.build(repositories, families).model.to_bytes())
    return folders


def report_trials(traffic: Path, folders: list[Path]) -> None:
    def overall(trial: Trial) -> Score:
        scores = [score(traffic, folder, folder / "model", trial) for folder in folders]
        return Score(*(sum(parts[1:], parts[0]) for parts in zip(*scores, strict=True)))

    report = Report("Real traffic, cross-validated")
    found = overall(Trial())
    report.check(
        "Default settings",
        str(found),
        "97% of captures and every family; a median of 3; 1 domain in 2,000",
        found.caught >= 0.97 * found.captures
        and not found.families_missed
        and max(found.medians) <= 3
        and found.false_domains <= found.benign_domains / 2000,
    )
    report.note("Missed", ", ".join(found.missed) or "none")
    found = overall(Trial(is_popular=True))
    report.check("Under well-known domains", str(found), "90%", found.caught >= 0.9 * found.captures)
    for level in ("low", "high"):
        report.note(f"Sensitivity {level}", str(overall(Trial(sensitivity=level))))
    found = overall(Trial(is_forwarded=True))
    report.check("Behind one listed forwarder", str(found), "every family", not found.families_missed)
    report.finish()


def main() -> None:
    if sys.argv[1:2] == ["--as-forwarder"]:
        table, *options = sys.argv[4:]  # after `replay --json`
        return replay_as_forwarder(Path(table), options)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traffic", type=Path)
    traffic = parser.parse_args().traffic.resolve()
    with tempfile.TemporaryDirectory() as work:
        report_trials(traffic, fit_folds(traffic, Path(work)))


if __name__ == "__main__":
    main()
