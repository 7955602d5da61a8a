"""What is held of one case, and the account of it that an analyst gets."""

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import SEVERITIES, Case, Origin, severity
from exfilwatch.detector.evidence.record import subject_of
from exfilwatch.detector.evidence.sample import SAMPLE, name_of
from exfilwatch.detector.evidence.store import EvidenceStore
from exfilwatch.detector.evidence.tables import CASES_KEPT, RESPONSES, SHOWN
from exfilwatch.detector.model.explain import explain
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.thresholds import FLAGGED, THRESHOLDS
from exfilwatch.sensor import hosts, names

_STREAK_SCORES = {Origin.NOT_DNS: 1.0, Origin.RANDOM_DOMAINS: FLAGGED}  # the forest has no say in these
_SAMPLED_CHANNELS = 4


@dataclass(eq=False)
class TrackedCase:
    """What the kernels don't hold of a case. The dictionaries are ordered sets."""

    id: str
    ref: int
    opened: float
    origin: Origin
    subjects: dict[str, None] = field(default_factory=dict)  # see `record.subject_of`
    domains: dict[str, None] = field(default_factory=dict)
    clients: dict[str, None] = field(default_factory=dict)
    members: list[tuple[int, int]] = field(default_factory=list)  # slot and serial of its channels' evidence
    names: list[str] = field(default_factory=list)  # samples of a streak, which has no evidence
    closed: bool = False
    blocked: bool = False
    dismissed: bool = False
    label: int = 0  # the benign label that dismissed it
    labelled: dict[str, list[Any]] = field(default_factory=dict)  # client and domain, by exfil review's id
    noticed_severity: int = 0  # the highest that a notice has told, as an index into SEVERITIES

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "TrackedCase":
        return replace(cls(**fields), origin=Origin.from_stored(fields["origin"]))

    @property
    def slot(self) -> int:
        """Of its totals."""
        return self.ref % CASES_KEPT

    @property
    def is_streak(self) -> bool:
        return self.origin in _STREAK_SCORES

    def kept(self, store: EvidenceStore) -> list[int]:
        """The slots that still hold its channels' evidence."""
        return [slot for slot, serial in self.members if store.serial(slot) == serial]

    def absorb(self, other: "TrackedCase", most: int) -> None:
        self.subjects = dict(islice((self.subjects | other.subjects).items(), most))
        self.domains = dict(islice((self.domains | other.domains).items(), most))
        self.clients = dict(islice((self.clients | other.clients).items(), most))
        self.members = (self.members + other.members)[:most]
        self.labelled |= other.labelled

    def watch_severity(self, totals: Any) -> bool:
        """Have the kernels stop at the next step of severity. Returns whether it has risen meanwhile."""
        score = _STREAK_SCORES.get(self.origin, totals["score_sum"] / max(totals["flagged"], 1))
        sizes = (THRESHOLDS.key_bytes, THRESHOLDS.document_bytes)
        totals["notify_bytes"] = next((size for size in sizes if size > totals["bytes"]), 0)
        totals["notify_score"] = THRESHOLDS.confident_score if score < THRESHOLDS.confident_score else 0
        before = self.noticed_severity
        self.noticed_severity = max(before, SEVERITIES.index(severity(float(score), float(totals["bytes"]))))
        return self.noticed_severity > before

    def drop(self, client: str, domain: str | None, store: EvidenceStore) -> None:
        """Take out a channel that only a label had put in, unless the channel has since tipped by itself."""
        others = [(one, two) for one, two in self.labelled.values()]
        if (client, domain) in others:
            return
        for slot in self.kept(store):
            if store.channel(slot) == (client, domain) and store.channels([slot]).progress[0] < 1:
                self.members = [member for member in self.members if member[0] != slot]
                store.take_from_case(slot)
            else:
                others.append(store.channel(slot))
        if all(client != other for other, _ in others):
            self.clients.pop(client, None)
        if self.origin == Origin.LABEL and all(domain != other for _, other in others):
            self.subjects.pop(subject_of(client, domain), None)
            self.domains.pop(domain or "", None)

    def samples(self, store: EvidenceStore, fallback: NDArray[Any]) -> NDArray[Any]:
        """Flagged queries, spread over the time of its busiest channels; `fallback` if none is kept."""
        slots = self.kept(store)
        if not slots:
            return fallback
        if len(slots) > 1:
            busiest = np.argsort(-store.channels(slots).flagged, kind="stable")[:_SAMPLED_CHANNELS]
            samples = np.concatenate([store.samples(slots[at]) for at in busiest], dtype=SAMPLE)
        else:
            samples = store.samples(slots[0])
        flagged = np.flatnonzero(samples["score"] >= min(FLAGGED, samples["score"].max()))
        flagged = flagged[np.argsort(samples["ts"][flagged], kind="stable")]
        shown = min(len(flagged), SHOWN)
        return samples[flagged[np.arange(shown) * len(flagged) // shown]]

    def to_case(self, store: EvidenceStore, first_samples: NDArray[Any], forest: Forest) -> Case:
        totals = store.case_totals[self.slot]
        reasons = self.origin.reasons
        if self.is_streak:
            shown = list(self.names)
            score = _STREAK_SCORES[self.origin]
        else:
            samples = self.samples(store, first_samples)
            shown = list(dict.fromkeys(names.to_text(name_of(sample)) for sample in samples))
            score = totals["score_sum"] / totals["flagged"] if totals["flagged"] else samples["score"].mean()
            if totals["received"] >= THRESHOLDS.download_bytes[0]:
                reasons.append(f"{totals['received']:,} bytes came in through the answers")
            reasons += [*self._spread(), *explain(forest, samples["features"])]
        servers = totals["servers"].view(np.uint64).reshape(-1, 2).tolist()
        return Case(
            id=self.id,
            state="closed" if self.closed else "open",
            severity=severity(float(score), float(totals["bytes"])),
            domains=list(self.domains),
            clients=list(self.clients),
            servers=[hosts.to_text(server, store.aliases) for server in servers if any(server)],
            opened=self.opened,
            first=float(totals["first"]),
            last=float(totals["last"]),
            score=round(float(score), 3),
            queries=int(totals["queries"]),
            names=int(totals["queries" if self.origin == Origin.RANDOM_DOMAINS else "names"]),
            channels=int(totals["channels"]),
            bytes=int(totals["bytes"]),
            samples=shown,
            reasons=reasons,
            origin=self.origin,
            responses={
                name: count
                for name, count in zip(RESPONSES, totals["responses"].tolist(), strict=True)
                if count
            },
            received=int(totals["received"]),
            process=store.aliases.get(int(totals["process"])),
        )

    def _spread(self) -> list[str]:
        if self.origin in (Origin.FLOOD, Origin.SAME_TOKEN):
            return []
        if len(self.domains) > 1:
            return [f"names of one shape are spread over {len(self.domains)} domains"]
        if not self.domains:
            return ["the names have no registered domain, so they are meant for the server asked"]
        if len(self.clients) > 1:
            return [f"{len(self.clients)} clients send such names to the domain"]
        return []
