"""The result of comparing two windows: plain data that holds all that its charts need.

Names, domains and hosts in it are escaped text that attackers wrote. None stands for a figure
that there was too little to measure.
"""

from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from exfilwatch.sensor.features.registry import FEATURES

Kind = Literal["covariate", "label", "concept", "data quality"]

TITLES: dict[Kind | None, str] = {
    "covariate": "Covariate drift",
    "label": "Label drift",
    "concept": "Concept drift",
    "data quality": "Data quality",
    None: "No finding",
}
QUERY_TYPE = "qtype"
_FAULTS = ("undecodable", "truncated", "incomplete", "dropped", "mistimed", "untyped")
_DISTANCES = ("mmd", "frechet", "centroid_cosine", "centroid_euclidean")
_OF_TRAFFIC = ("flagged_share", "margin_share", "exfil_share", "silence_seconds")
_OF_LABELS = ("precision", "recall", "auc")

# Every name that `Diagnosis.measures` may give. docs/drift-reports.md defines each.
MEASURES = (
    *("score", "ks", "psi", "qtype_cramers_v", *_DISTANCES, "suspicious_clusters", "volume_ratio"),
    *(*_OF_TRAFFIC, *_OF_LABELS, *(f"{fault}_share" for fault in _FAULTS)),
    *(f"{statistic}.{feature}" for statistic in ("ks", "psi") for feature in FEATURES),
)


class Label(NamedTuple):
    """An analyst's verdict on one channel, and the score that the channel had."""

    ts: float
    score: float
    is_exfil: bool


@dataclass(frozen=True)
class Shift:
    """How one feature moved."""

    name: str
    test: Literal["ks", "chi-square"]
    effect: float  # the Kolmogorov-Smirnov distance, or Cramér's V
    psi: float
    p_value: float  # corrected for the number of features
    share: float  # in the domain classifier
    medians: list[float]  # in the reference and the current window; none for a category
    bins: list[str]
    reference: list[float]  # the share of channels in each bin
    current: list[float]


@dataclass(frozen=True)
class Cluster:
    """Names that are like each other, and like none in the reference window."""

    size: int  # distinct names in the samples
    score: float
    is_suspicious: bool  # it scores in the margin or above
    samples: list[str]
    domains: list[str]
    clients: list[str]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    is_current: bool
    cluster: int | None  # an index into `Diagnosis.clusters`


@dataclass(frozen=True)
class Mover:
    """A domain or a host behind the change."""

    name: str
    reason: str
    partners: list[str]  # a domain's clients, or a client's domains
    score: float
    reference: float  # its share of the window's queries, estimated from a sample
    current: float


@dataclass(frozen=True)
class Performance:
    """The forest against the labels of one stretch of time."""

    start: float
    end: float
    exfil: int  # the labels that it rests on
    benign: int
    precision: float | None
    recall: float | None
    auc: float | None


@dataclass(frozen=True)
class Traffic:
    """One window in figures."""

    start: float | None
    end: float | None
    history: int  # queries that were scored before it
    queries: int
    channels: int  # in the sample
    flagged_share: float
    margin_share: float
    exfil_share: float | None  # of labelled queries
    silence_seconds: float
    faults: dict[str, float]  # shares of records
    confidence: list[int]  # queries in equal bins of score
    edges: list[float]  # of buckets of time, for the next three
    counts: list[int]
    flagged: list[int]
    in_margin: list[int]
    performance: Performance | None
    rolling: list[Performance]

    @property
    def rate(self) -> float | None:
        span = (self.end or 0) - (self.start or 0)
        return self.queries / span if span else None


@dataclass(frozen=True)
class Finding:
    kind: Kind
    evidence: str
    advice: str
    wants_labels: bool


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]  # the one that decides comes first
    sentence: str
    score: float  # of the domain classifier: max(2 AUC - 1, 0)
    features: list[Shift]  # most shifted first
    distances: dict[str, float]  # between the names, as text
    clusters: list[Cluster]
    map: list[Point]
    domains: list[Mover]
    hosts: list[Mover]
    reference: Traffic
    current: Traffic
    is_slow: bool = False  # the reference is a day from a week or two before

    @property
    def kind(self) -> Kind | None:
        return self.findings[0].kind if self.findings else None

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def is_data_quality(self) -> bool:
        """If so, nothing else here can be trusted, and nothing may be retrained on this window."""
        return self.kind == "data quality"

    @property
    def wants_labels(self) -> bool:
        return not self.is_data_quality and any(finding.wants_labels for finding in self.findings)

    def measures(self) -> dict[str, float]:
        """Those of `MEASURES` that could be measured."""
        now = self.current
        usual = self.reference.rate
        numeric = [shift for shift in self.features if shift.test == "ks"]
        found: dict[str, float | None] = {
            "score": self.score if self.features else None,
            "ks": max((shift.effect for shift in numeric), default=None),
            "psi": max((shift.psi for shift in numeric), default=None),
            "qtype_cramers_v": next((one.effect for one in self.features if one.name == QUERY_TYPE), None),
            **self.distances,
            "suspicious_clusters": sum(cluster.is_suspicious for cluster in self.clusters),
            "volume_ratio": now.rate / usual if usual and now.rate is not None else None,
            **{name: getattr(now, name) for name in _OF_TRAFFIC},
            **{name: getattr(now.performance, name, None) for name in _OF_LABELS},
            **{f"{fault}_share": share for fault, share in now.faults.items()},
            **{f"ks.{shift.name}": shift.effect for shift in numeric},
            **{f"psi.{shift.name}": shift.psi for shift in numeric},
        }
        return {name: float(value) for name, value in found.items() if value is not None}

    def to_dict(self) -> dict[str, Any]:
        derived = {"kind": self.kind, "wants_labels": self.wants_labels, "measures": self.measures()}
        return derived | asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Diagnosis":
        """Raises ValueError for anything else."""
        return TypeAdapter(cls).validate_python(fields)
