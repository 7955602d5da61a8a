"""What an output is given, and what every format says about it."""

import hashlib
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, NamedTuple

from exfilwatch.detector.cases.case import SEVERITIES, Case, CaseEvent
from exfilwatch.detector.payload.legibility import discreet
from exfilwatch.sensor.hosts import address_of

if TYPE_CHECKING:  # the settings import every output, and `replay` should not wait for SQLAlchemy
    from exfilwatch.appliance.store.events import StoredEvent

PRODUCT = "exfilwatch"
RELEASE = version(PRODUCT)


class Technique(NamedTuple):
    """An entry of MITRE ATT&CK."""

    id: str
    name: str


TACTIC = Technique("TA0010", "Exfiltration")
TECHNIQUE = Technique("T1048", "Exfiltration Over Alternative Protocol")
SUBTECHNIQUE = Technique("T1048.003", "Exfiltration Over Unencrypted Non-C2 Protocol")

_ALERTS = {
    CaseEvent.OPENED,
    CaseEvent.REOPENED,
    CaseEvent.GAINED_CLIENT,
    CaseEvent.GAINED_DOMAIN,
    CaseEvent.GREW,
    CaseEvent.SEVERITY_ROSE,
    CaseEvent.WENT_ON_AFTER_BLOCK,
}


class Message(NamedTuple):
    """One event, or a digest of several notices."""

    events: Sequence["StoredEvent"]
    console: str = ""  # its URL

    @property
    def last(self) -> "StoredEvent":
        return self.events[-1]

    @property
    def is_digest(self) -> bool:
        return len(self.events) > 1

    @property
    def id(self) -> str:
        """The same when it is sent again, by any host, for receivers that drop doubles."""
        if not self.is_digest:
            return self.last.uid
        uids = " ".join(event.uid for event in self.events)
        return hashlib.sha256(uids.encode()).hexdigest()[: len(self.last.uid)]

    @property
    def action(self) -> str:
        if self.is_digest:
            return "digest"
        words: str = self.last.kind
        if self.last.case:
            words = f"case {words}"
        elif self.last.label:
            words = f"review {words}"
        elif isinstance(self.last.kind, CaseEvent):
            words = f"zone {words}"
        return words.replace(" ", "-")

    @property
    def link(self) -> str:
        """To the page of the console that says more, or "" if the console's URL is not known."""
        if not self.console:
            return ""
        if self.is_digest:
            return f"{self.console}/"
        if self.last.case:
            return f"{self.console}/cases/{self.last.case.id}"
        if self.last.label:
            return f"{self.console}/cases/{self.last.label['subject']}"
        if isinstance(self.last.kind, CaseEvent):  # a block by name
            return f"{self.console}/blocks"
        return f"{self.console}/drift"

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
        is_confirmed = self.last.label is not None and self.last.label["verdict"] == "exfil"
        if self.cases and (self.is_alert or is_confirmed):
            return self.cases[0].severity
        return SEVERITIES[0]

    @property
    def text(self) -> str:
        if not self.is_digest:
            return self.last.message
        return f"digest of {len(self.events)} notices; the gravest case is {self.cases[0].id}"

    def joined(self, field: str) -> list[str]:
        """The domains, clients or servers of all its cases."""
        return list(dict.fromkeys(item for case in self.cases for item in getattr(case, field)))


def samples(case: Case) -> list[str]:
    """Those that an event may carry, since an event gives only a payload's kind and size."""
    return discreet(case.samples, case.domains, case.payloads)


def addresses(hosts: Iterable[str]) -> list[str]:
    """Without their sites, or the hosts that a log gave by name, which a field for addresses would refuse."""
    # Python takes any text as the scope of an IPv6 address.
    return [host.partition("@")[0] for host in hosts if address_of(host) and "%" not in host]
