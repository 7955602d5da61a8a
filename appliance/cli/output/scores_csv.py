"""Scored queries as CSV that is safe to open in a spreadsheet, and that `replay` reads back."""

import csv
import io

import numpy as np

from exfilwatch.detector.pipeline import Scored
from exfilwatch.sensor.features.registry import FEATURES

HEADER = ",".join(["ts", "client", "qname", "qtype", "score", *FEATURES]).encode() + b"\n"
_FORMULA_STARTS = ("=", "+", "-", "@")


def cell(text: str) -> str:
    r"""A spreadsheet runs a cell that starts like a formula, and may split one at a comma or
    semicolon. Those characters take the \DDD form, which means the same in a name."""
    text = text.replace(",", "\\044").replace("\\;", ";").replace(";", "\\059")
    return f"\\{ord(text[0]):03}{text[1:]}" if text.startswith(_FORMULA_STARTS) else text


def to_csv(scored: Scored) -> bytes:
    text = io.StringIO()
    numbers = np.column_stack([scored.scores, scored.features]).astype(float).round(4).tolist()
    csv.writer(text, lineterminator="\n").writerows(
        [f"{query.ts:.6f}", cell(query.client), cell(query.qname), query.qtype, *row]
        for query, row in zip(scored.batch.to_queries(), numbers, strict=True)
    )
    return text.getvalue().encode()
