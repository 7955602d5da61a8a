"""What is held of one case, and the account of it that an analyst gets."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import Case, Origin, severity
from exfilwatch.detector.evidence.tables import CASES_KEPT, SAMPLE, SHOWN, Tables, name_of, samples_of
from exfilwatch.detector.model.explain import explain
from exfilwatch.detector.model.file import FLAGGED
from exfilwatch.detector.model.forest import Forest
from exfilwatch.sensor import hosts, names

_RUN_SCORES = {Origin.NOT_DNS: 1.0, Origin.RANDOM_DOMAINS: FLAGGED}  # the forest has no say in these
_SAMPLED_CHANNELS = 4


@dataclass
class TrackedCase:
    """What the kernels don't hold of a case. The dictionaries are ordered sets."""

    id: str
    ref: int
    opened: float
    origin: Origin
    subjects: dict[str, None] = field(default_factory=dict)  # its domains, and clients that use none
    domains: dict[str, None] = field(default_factory=dict)
    clients: dict[str, None] = field(default_factory=dict)
    members: list[tuple[int, int]] = field(default_factory=list)  # slot and serial of its evidence
    names: list[str] = field(default_factory=list)  # samples of a run, which has no evidence
    closed: bool = False
    blocked: bool = False
    dismissed: bool = False

    @property
    def slot(self) -> int:
        return self.ref % CASES_KEPT

    @property
    def is_run(self) -> bool:
        return self.origin in _RUN_SCORES

    def kept(self, tables: Tables) -> list[int]:
        """The slots that still hold its channels' evidence."""
        serials = tables.evidence["serial"]
        return [slot for slot, serial in self.members if serials[slot] == serial]

    def absorb(self, other: "TrackedCase", most: int) -> None:
        self.subjects = dict(islice((self.subjects | other.subjects).items(), most))
        self.domains = dict(islice((self.domains | other.domains).items(), most))
        self.clients = dict(islice((self.clients | other.clients).items(), most))
        self.members = (self.members + other.members)[:most]

    def samples(self, tables: Tables, first: NDArray[Any]) -> NDArray[Any]:
        """Flagged queries, spread over the time of its busiest channels; `first` if none is kept."""
        slots = sorted(self.kept(tables), key=lambda slot: -tables.evidence["flagged"][slot])
        kept = [samples_of(tables, slot) for slot in slots[:_SAMPLED_CHANNELS]]
        if not kept:
            return first
        samples = np.concatenate(kept, dtype=SAMPLE) if len(kept) > 1 else kept[0]
        flagged = np.flatnonzero(samples["score"] >= min(FLAGGED, samples["score"].max()))
        flagged = flagged[np.argsort(samples["ts"][flagged], kind="stable")]
        shown = min(len(flagged), SHOWN)
        return samples[flagged[np.arange(shown) * len(flagged) // shown]]

    def to_case(self, tables: Tables, first: NDArray[Any], forest: Forest, aliases: dict[int, str]) -> Case:
        totals, reasons = tables.totals[self.slot], self.origin.reasons
        if self.is_run:
            shown, score = list(self.names), _RUN_SCORES[self.origin]
        else:
            samples = self.samples(tables, first)
            shown = list(dict.fromkeys(names.to_text(name_of(sample)) for sample in samples))
            score = totals["score_sum"] / totals["flagged"] if totals["flagged"] else samples["score"].mean()
            reasons += [*self._spread(), *explain(forest, samples["features"])]
        servers = totals["servers"].view(np.uint64).reshape(-1, 2).tolist()
        return Case(
            self.id,
            "closed" if self.closed else "open",
            severity(float(score), float(totals["bytes"])),
            list(self.domains),
            list(self.clients),
            [hosts.to_text(server, aliases) for server in servers if any(server)],
            self.opened,
            float(totals["first"]),
            float(totals["last"]),
            round(float(score), 3),
            int(totals["queries"]),
            int(totals["queries" if self.origin == Origin.RANDOM_DOMAINS else "names"]),
            int(totals["channels"]),
            int(totals["bytes"]),
            shown,
            reasons,
            origin=self.origin,
        )

    def _spread(self) -> list[str]:
        if len(self.domains) > 1:
            return [f"names of one shape are spread over {len(self.domains)} domains"]
        if not self.domains:
            return ["the names have no registered domain, so they are meant for the server asked"]
        return [f"{len(self.clients)} clients send such names to the domain"] if len(self.clients) > 1 else []


def subject_of(client: str, domain: str | None) -> str:
    return domain or f"no domain from {client}"  # names are escaped, so none holds a space
