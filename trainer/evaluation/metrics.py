"""What an evaluation finds, as plain data. docs/evaluation.md defines each measure."""

import statistics
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class Ratio:
    part: int = 0
    whole: int = 0
    value: float | None = field(init=False)  # None when there is nothing under it

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", self.part / self.whole if self.whole else None)

    def __add__(self, other: Self) -> "Ratio":
        return Ratio(self.part + other.part, self.whole + other.whole)


@dataclass(frozen=True)
class Rates:
    recall: Ratio = Ratio()
    precision: Ratio = Ratio()
    false_positive_rate: Ratio = Ratio()

    @classmethod
    def of_queries(cls, exfil: Ratio, benign: Ratio) -> "Rates":
        """From the flagged part of each."""
        return cls(exfil, Ratio(exfil.part, exfil.part + benign.part), benign)

    def __add__(self, other: Self) -> "Rates":
        return Rates(
            self.recall + other.recall,
            self.precision + other.precision,
            self.false_positive_rate + other.false_positive_rate,
        )


@dataclass(frozen=True)
class Leak:
    """What had left when one true case opened."""

    file: str
    opened: float
    names: int
    bytes: int


@dataclass(frozen=True)
class Measures:
    """Of one detector, over some files."""

    per_query: Rates = Rates()
    per_case: Rates = Rates()
    files_caught: Ratio = Ratio()
    leaks: tuple[Leak, ...] = ()
    antivirus_flagged: Ratio = Ratio()
    antivirus_cases: int = 0
    unlabelled_cases: int = 0
    median_bytes: float | None = field(init=False)  # these three are of the leaks, if there are any
    most_bytes: int | None = field(init=False)
    median_names: float | None = field(init=False)

    def __post_init__(self) -> None:
        sent = [leak.bytes for leak in self.leaks]
        names = [leak.names for leak in self.leaks]
        object.__setattr__(self, "median_bytes", statistics.median(sent) if sent else None)
        object.__setattr__(self, "most_bytes", max(sent, default=None))
        object.__setattr__(self, "median_names", statistics.median(names) if names else None)

    @classmethod
    def total(cls, parts: "list[Measures]") -> "Measures":
        return cls(
            per_query=sum((part.per_query for part in parts), Rates()),
            per_case=sum((part.per_case for part in parts), Rates()),
            files_caught=sum((part.files_caught for part in parts), Ratio()),
            leaks=tuple(leak for part in parts for leak in part.leaks),
            antivirus_flagged=sum((part.antivirus_flagged for part in parts), Ratio()),
            antivirus_cases=sum(part.antivirus_cases for part in parts),
            unlabelled_cases=sum(part.unlabelled_cases for part in parts),
        )


@dataclass(frozen=True)
class Point:
    """The forest's rates per query, were it to flag from this score up."""

    threshold: float
    rates: Rates


@dataclass(frozen=True)
class Evaluation:
    model: str  # its checksum
    files: int
    exfil: int  # queries, as are the next three
    benign: int
    antivirus: int
    unlabelled: int
    overall: dict[str, Measures]  # by detector, the forest first
    families: dict[str, dict[str, Measures]]  # by family, then by detector
    curve: list[Point]
