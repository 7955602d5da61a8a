"""What a site's settings say about detection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from exfilwatch.detector.evidence.allowlist import Allow, refuse_whole_forwarders, reputation_services
from exfilwatch.sensor.hosts import Network


class Sensitivity(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


@dataclass(frozen=True)
class Policy:
    """By default, only the shipped reputation services are allowed."""

    allowed: Sequence[Allow] = tuple(reputation_services())
    forwarders: Sequence[str] = ()
    sensitivity: Sensitivity = Sensitivity.NORMAL
    sensitivity_by_network: Mapping[Network, Sensitivity] = field(default_factory=dict)  # the narrowest holds

    def __post_init__(self) -> None:
        refuse_whole_forwarders(self.allowed, self.forwarders)
