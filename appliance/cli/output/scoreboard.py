"""An evaluation as tables for a person, or as JSON."""

import json
from collections.abc import Callable
from dataclasses import asdict

from rich.table import Table

from exfilwatch.appliance.cli.output.terminal import console, counted
from exfilwatch.trainer.evaluation.metrics import Evaluation, Measures, Ratio

NOTHING = "n/a"

Row = Callable[[Measures], Ratio | float | None]

_SECTIONS: dict[str, dict[str, Row]] = {
    "Per query": {
        "recall": lambda found: found.per_query.recall,
        "precision": lambda found: found.per_query.precision,
        "false-positive rate": lambda found: found.per_query.false_positive_rate,
    },
    "Per case": {
        "recall": lambda found: found.per_case.recall,
        "precision": lambda found: found.per_case.precision,
        "false-positive rate": lambda found: found.per_case.false_positive_rate,
        "files caught": lambda found: found.files_caught,
    },
    "Left before a case": {
        "bytes, median": lambda found: found.median_bytes,
        "bytes, most": lambda found: found.most_bytes,
        "names, median": lambda found: found.median_names,
    },
}
_LEFT_OUT: dict[str, Row] = {
    "anti-virus flagged": lambda found: found.antivirus_flagged,
    "anti-virus cases": lambda found: found.antivirus_cases,
    "unlabelled cases": lambda found: found.unlabelled_cases,
}
_OF_FAMILY: dict[str, Row] = {
    "query recall": lambda found: found.per_query.recall,
    "query false positives": lambda found: found.per_query.false_positive_rate,
    "case recall": lambda found: found.per_case.recall,
    "case precision": lambda found: found.per_case.precision,
    "case false positives": lambda found: found.per_case.false_positive_rate,
    "files caught": lambda found: found.files_caught,
    "median bytes before": lambda found: found.median_bytes,
}


def print_json(evaluation: Evaluation) -> None:
    print(json.dumps(asdict(evaluation)))


def print_tables(evaluation: Evaluation) -> None:
    overall = evaluation.overall
    out = console()
    table = Table("", *overall, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for title, rows in _SECTIONS.items():
        _add(table, title, rows, overall)
    if evaluation.antivirus or any(found.unlabelled_cases for found in overall.values()):
        _add(table, "Left out of the above", _with_data(_LEFT_OUT, overall), overall)
    if len(evaluation.families) > 1:
        for family, found in evaluation.families.items():
            _add(table, f"Family {family}", _with_data(_OF_FAMILY, found), found)
    labels = {
        "exfil": evaluation.exfil,
        "benign": evaluation.benign,
        "anti-virus": evaluation.antivirus,
        "unlabelled": evaluation.unlabelled,
    }
    queries = ", ".join(f"{count:,} {label}" for label, count in labels.items() if count)
    out.print(f"{counted(evaluation.files, 'file')}; queries: {queries or 'none'}\n")
    out.print(table)


def cell(value: Ratio | float | None) -> str:
    if not isinstance(value, Ratio):
        return NOTHING if value is None else f"{value:,.1f}".removesuffix(".0")
    if value.value is None:
        return f"{NOTHING} (0/0)"
    # Rounding must not turn a few mistakes into none.
    share = f"{value.value:.1%}" if value.value >= 0.01 else f"{value.value:.3%}"
    if share == "0.000%":
        share = "0%" if value.part == 0 else "<0.001%"
    elif share == "100.0%":
        share = "100%" if value.part == value.whole else ">99.9%"
    return f"{share} ({value.part}/{value.whole})"


def _with_data(rows: dict[str, Row], found: dict[str, Measures]) -> dict[str, Row]:
    return {
        title: row
        for title, row in rows.items()
        if any(row(measures) not in (None, Ratio()) for measures in found.values())
    }


def _add(table: Table, title: str, rows: dict[str, Row], found: dict[str, Measures]) -> None:
    if table.row_count:
        table.add_row()
    table.add_row(title, style="bold")
    for name, row in rows.items():
        table.add_row(f"  {name}", *(cell(row(measures)) for measures in found.values()))
