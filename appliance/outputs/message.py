"""What an output is given, and what both formats say about it."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, NamedTuple

from exfilwatch.detector.cases.case import SEVERITIES, Case, CaseEvent
from exfilwatch.sensor.hosts import address_of

if TYPE_CHECKING:  # the settings import every output, and `replay` should not wait for SQLAlchemy
    from exfilwatch.appliance.store.events import StoredEvent

PRODUCT = "exfilwatch"
RELEASE = version(PRODUCT)


_ALERTS = {
    CaseEvent.OPENED,
    CaseEvent.REOPENED,
    CaseEvent.GAINED_CLIENT,
    CaseEvent.GREW,
    CaseEvent.WENT_ON_AFTER_BLOCK,
}


class Message(NamedTuple):
    """One event, or a digest of several notices."""

    events: Sequence["StoredEvent"]

    @property
    def last(self) -> "StoredEvent":
        return self.events[-1]

    @property
    def is_digest(self) -> bool:
        return len(self.events) > 1

    @property
    def id(self) -> str:
        """The same when it is sent again, for receivers that drop doubles."""
        return f"{self.events[0].id}-{self.last.id}" if self.is_digest else str(self.last.id)

    @property
    def action(self) -> str:
        if self.is_digest:
            return "digest"
        words = f"case {self.last.kind}" if self.cases else self.last.kind
        return words.replace(" ", "-")

    @property
    def cases(self) -> list[Case]:
        """Each as it last was, the gravest first."""
        latest = {event.case.id: event.case for event in self.events if event.case}
        return sorted(latest.values(), key=lambda case: (-SEVERITIES.index(case.severity), -case.bytes))

    @property
    def is_alert(self) -> bool:
        return any(event.case and event.kind in _ALERTS for event in self.events)

    @property
    def severity(self) -> str:
        """What is no news of exfiltration, such as a case's closing, is low."""
        return self.cases[0].severity if self.is_alert else SEVERITIES[0]

    @property
    def text(self) -> str:
        if not self.is_digest:
            return self.last.message
        return f"digest of {len(self.events)} notices; the gravest case is {self.cases[0].id}"

    def joined(self, field: str) -> list[str]:
        """The domains, clients, servers or samples of all its cases."""
        return list(dict.fromkeys(item for case in self.cases for item in getattr(case, field)))


def addresses(hosts: Iterable[str]) -> list[str]:
    """Without their sites, or the hosts that a log gave by name, which a field for addresses would refuse."""
    # Python takes any text as the scope of an IPv6 address.
    return [host.partition("@")[0] for host in hosts if address_of(host) and "%" not in host]
