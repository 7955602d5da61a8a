"""What has been found about a case, apart from what the pipeline counts."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from exfilwatch.detector.cases.case import SEVERITIES, Case


class Sighting(NamedTuple):
    """Of a host that asked under a case's zones, and that the pipeline has not put in the case."""

    host: str
    queries: int
    first: float
    last: float
    is_fellow: bool  # whether it counts as a fellow victim, and so as a client; otherwise it is a visitor


@dataclass(frozen=True)
class Findings:
    zones: list[str] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    payloads: list[dict[str, Any]] = field(default_factory=list)  # see `contents.summary`
    least: str = SEVERITIES[0]  # the severities that the names' content allows
    most: str = SEVERITIES[-1]
    names_read: int = 0  # for the payloads
    queries: int = 0  # that the case and its fellows had, when all of them were last read
    last: float = 0.0  # the case's, when it was last examined whole
    domains: int = 0  # that the case had then

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> "Findings":
        return replace(cls(**fields), sightings=[Sighting(*one) for one in fields["sightings"]])

    @property
    def fellows(self) -> list[str]:
        return [one.host for one in self.sightings if one.is_fellow]

    @property
    def is_examined(self) -> bool:
        """Whether the case's names have been put back together."""
        return bool(self.queries)

    def applied_to(self, case: Case) -> Case:
        """To apply them twice changes nothing more."""
        clients = list(dict.fromkeys(case.clients + self.fellows))
        rank = max(SEVERITIES.index(case.severity), SEVERITIES.index(self.least))
        return replace(
            case,
            severity=SEVERITIES[min(rank, SEVERITIES.index(self.most))],
            clients=clients,
            zones=self.zones,
            payloads=self.payloads,
            fellows=self.fellows,
            visitors=[one.host for one in self.sightings if one.host not in clients],
        )


def quiet_fellows(case: Case, with_evidence: Collection[str]) -> list[str]:
    """The fellows that have no channel in the case, so that its totals hold none of their queries."""
    return [host for host in case.fellows if host not in with_evidence]
