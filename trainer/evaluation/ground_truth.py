"""One stream's labels, kept until its cases are known and can be judged.

A case grows, merges and gains domains until the stream ends, so what left before it opened can
only be added up afterwards. Memory grows with the exfil queries and with the distinct domains,
but not with the benign queries.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.evaluation.metrics import Leak, Measures, Rates, Ratio

ANTIVIRUS = 2  # beside the labels of a batch
MOST_TUNNELS = 200_000  # of one file
MOST_CLAIMS = 200_000  # of one detector on one file

# "domain" is a domain's key, or the channel's where there is no domain. "sent" is the bytes of the
# subdomain if the name is new, and otherwise 0.
ROW = np.dtype([("domain", "i8"), ("client", "i8"), ("ts", "f8"), ("sent", "u1"), ("label", "i1")])


class Claim(NamedTuple):
    """A case of any detector, cut down to what is judged."""

    domains: list[int]
    clients: list[int] | None  # None for a detector that names no clients
    opened: float
    first: float
    last: float


class Truth:
    """Add all of a stream's rows, then judge each detector's claims."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._exfil = [pd.DataFrame(np.zeros(0, ROW))]
        self._tunnels: set[int] = set()
        self._benign = _DistinctKeys()
        self._antivirus = _DistinctKeys()

    def add(self, rows: NDArray[Any]) -> None:
        """Keeps every exfil row, and only the domains of the benign and anti-virus rows."""
        exfil = rows[rows["label"] == EXFIL]
        self._tunnels.update(pd.unique(exfil["domain"]).tolist())
        if len(self._tunnels) > MOST_TUNNELS:
            raise InputError(f"{self._name}: more than {MOST_TUNNELS:,} tunnel domains; split the file")
        if len(exfil):
            self._exfil.append(pd.DataFrame(exfil))
        self._benign.add(rows["domain"][rows["label"] == BENIGN])
        self._antivirus.add(rows["domain"][rows["label"] == ANTIVIRUS])

    def judge(self, claims: Sequence[Claim]) -> Measures:
        """The measures that depend on cases."""
        claimed = {domain for claim in claims for domain in claim.domains}
        benign = self._benign.among(claimed)
        antivirus = self._antivirus.among(claimed)
        leaks = []
        caught: set[int] = set()
        false_cases = 0
        antivirus_cases = 0
        for claim, leak, tunnels in self._leaks(claims):
            if tunnels:
                leaks.append(leak)
                caught.update(tunnels)
            elif not antivirus.isdisjoint(claim.domains):
                antivirus_cases += 1
            elif not benign.isdisjoint(claim.domains):
                false_cases += 1
        benign_domains = len(self._benign) - len(self._benign.among(self._tunnels))
        return Measures(
            per_case=Rates(
                recall=Ratio(len(caught), len(self._tunnels)),
                precision=Ratio(len(leaks), len(leaks) + false_cases),
                false_positive_rate=Ratio(len(benign - self._tunnels - antivirus), benign_domains),
            ),
            files_caught=Ratio(int(bool(leaks)), int(bool(self._tunnels))),
            leaks=tuple(sorted(leaks, key=lambda leak: leak.opened)),
            antivirus_cases=antivirus_cases,
            unlabelled_cases=len(claims) - len(leaks) - false_cases - antivirus_cases,
        )

    def _leaks(self, claims: Sequence[Claim]) -> Iterator[tuple[Claim, Leak, list[int]]]:
        """Each claim, what had left for its domains when it opened, and the tunnels that it caught."""
        exfil = pd.concat(self._exfil, ignore_index=True)
        self._exfil = [exfil]
        # A join of claims and queries would hold a domain's queries once for each case on that domain.
        rows_of = exfil.groupby("domain", sort=False).indices
        ts = exfil["ts"].to_numpy()
        client = exfil["client"].to_numpy()
        sent = exfil["sent"].to_numpy()
        for claim in claims:
            names = 0
            size = 0
            caught = []
            for domain in claim.domains:
                if domain not in rows_of:
                    continue
                rows = np.asarray(rows_of[domain])
                times = ts[rows]
                sent_before = sent[rows[times <= claim.opened]]
                names += int(np.count_nonzero(sent_before))
                size += int(sent_before.sum())
                senders = client[rows[(times >= claim.first) & (times <= claim.last)]]
                if len(senders) and (claim.clients is None or np.isin(senders, claim.clients).any()):
                    caught.append(domain)
            yield claim, Leak(self._name, claim.opened, names, size), caught


class _DistinctKeys:
    """A set of 64-bit keys, kept in arrays. Python's own set would take several times the memory."""

    def __init__(self) -> None:
        self._keys = np.zeros(0, np.int64)
        self._pending: list[NDArray[np.int64]] = []
        self._pending_count = 0

    def __len__(self) -> int:
        self._merge()
        return len(self._keys)

    def add(self, keys: NDArray[np.int64]) -> None:
        self._pending.append(pd.unique(keys))
        self._pending_count += len(self._pending[-1])
        # Merging only when the size may have doubled keeps the total work in proportion to the input.
        if self._pending_count >= len(self._keys):
            self._merge()

    def among(self, wanted: set[int]) -> set[int]:
        """The keys that are also in `wanted`."""
        self._merge()
        is_wanted = pd.Index(self._keys, copy=False).isin(np.fromiter(wanted, np.int64))
        return set(self._keys[is_wanted].tolist())

    def _merge(self) -> None:
        if self._pending:
            self._keys = pd.unique(np.concatenate([self._keys, *self._pending]))
            self._pending = []
            self._pending_count = 0
