"""A diagnosis in a terminal."""

from collections.abc import Iterable, Sequence

from rich.table import Table

from exfilwatch.appliance.cli.output.terminal import console
from exfilwatch.detector.drift.diagnosis.result import Diagnosis
from exfilwatch.detector.formatting import figure

_FEATURES = 6  # rows
_CLUSTERS = 3  # rows
_PARTNERS = 3  # domains or clients in one cell


def print_diagnosis(diagnosis: Diagnosis) -> None:
    out = console()
    out.print(diagnosis.sentence, style="bold")
    for finding in diagnosis.findings[1:]:
        out.print(f"Also ({finding.kind}): {finding.evidence}.")
    if diagnosis.features:
        out.print(
            f"\nDrift score {diagnosis.score:.2f} (0: the windows can't be told apart; 1: they always can)"
        )
    features = (
        (
            one.name,
            " to ".join(dict.fromkeys(map(figure, one.medians))),
            f"{one.effect:.2f}",
            f"{one.psi:.2f}",
            f"{one.share:.2f}",
        )
        for one in diagnosis.features[:_FEATURES]
        if one.effect
    )
    _print(("Feature", "Median", "Effect size", "PSI", "Share in the classifier"), features)
    for title, partners, movers in (
        ("Domain", "Clients", diagnosis.domains),
        ("Host", "Domains", diagnosis.hosts),
    ):
        rows = (
            (one.name or "none", one.reason, f"{one.score:.2f}", ", ".join(one.partners[:_PARTNERS]))
            for one in movers
        )
        _print((title, "Why", "Score", partners), rows)
    clusters = (
        (", ".join(one.domains[:_PARTNERS]) or "none", f"{one.score:.2f}", one.samples[0])
        for one in diagnosis.clusters[:_CLUSTERS]
    )
    _print(("New names under", "Score", "Such as"), clusters)


def _print(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*titles, box=None, pad_edge=False, header_style="dim")
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    if table.row_count:
        console().print("", table)
