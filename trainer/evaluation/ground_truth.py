"""One stream's labels, kept on disk until its cases are known and can be judged.

A case grows, merges and gains domains until the stream ends, so what left before it opened can
only be added up afterwards.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.evaluation.metrics import Leak, Measures, Rates, Ratio

ANTIVIRUS = 2  # beside the labels of a batch
MOST_TUNNELS = MOST_CLAIMS = 200_000  # of one file
EXACT_DOMAINS = 1 << 21  # of one file; more are estimated, with a standard error of 0.07%

# "domain" is a domain's key, or the channel's where there is no domain. "sent" is the bytes of the
# subdomain if the name is new, and otherwise 0.
ROW = np.dtype([("domain", "i8"), ("client", "i8"), ("ts", "f8"), ("sent", "u1"), ("label", "i1")])
_CHUNK = 1 << 20  # rows


class Claim(NamedTuple):
    """A case of any detector, cut down to what is judged."""

    domains: list[int]
    clients: list[int] | None  # None for a detector that names no clients
    opened: float
    first: float
    last: float


class Truth:
    def __init__(self, name: str, file: IO[bytes], exact_domains: int = EXACT_DOMAINS) -> None:
        self._name, self._file, self._exact = name, file, exact_domains
        self._tunnels: set[int] = set()

    def add(self, rows: NDArray[Any]) -> None:
        """Keeps every exfil row, and one of each domain for the other labels."""
        exfil = rows[rows["label"] == EXFIL]
        self._tunnels.update(np.unique(exfil["domain"]).tolist())
        if len(self._tunnels) > MOST_TUNNELS:
            raise InputError(f"{self._name}: more than {MOST_TUNNELS:,} tunnel domains; split the file")
        self._file.write(exfil.tobytes())
        for label in (BENIGN, ANTIVIRUS):
            domains = np.unique(rows["domain"][rows["label"] == label])
            kept = np.zeros(len(domains), ROW)
            kept["domain"], kept["label"] = domains, label
            self._file.write(kept.tobytes())

    def benign_domains(self) -> int:
        """Keys are uniform, so if only the smallest fit, how far they reach tells how many there are."""
        smallest, tunnels = np.zeros(0, np.int64), np.fromiter(self._tunnels, np.int64)
        for rows in self._chunks():
            domains = rows["domain"][rows["label"] == BENIGN]
            both = np.sort(np.concatenate([smallest, domains[~np.isin(domains, tunnels)]]))
            smallest = np.concatenate([both[:1], both[1:][both[1:] != both[:-1]]])[: self._exact + 1]
        if len(smallest) <= self._exact:
            return len(smallest)
        return round(self._exact / (int(smallest[-1]) / 2**64 + 0.5))

    def judge(self, claims: Sequence[Claim], benign_domains: int) -> Measures:
        """The measures that depend on cases."""
        verdicts = _Verdicts(claims)
        for rows in self._chunks():
            verdicts.read(rows)
        benign = verdicts.domains[BENIGN]
        leaks, false, antivirus = [], 0, 0
        for number, claim in enumerate(claims):
            if verdicts.is_true[number]:
                leaks.append(Leak(self._name, claim.opened, verdicts.names[number], verdicts.sent[number]))
            elif not verdicts.domains[ANTIVIRUS].isdisjoint(claim.domains):
                antivirus += 1
            else:
                false += not benign.isdisjoint(claim.domains)
        in_cases = benign - self._tunnels - verdicts.domains[ANTIVIRUS]
        return Measures(
            per_case=Rates(
                Ratio(len(verdicts.caught), len(self._tunnels)),
                Ratio(len(leaks), len(leaks) + false),
                Ratio(len(in_cases), benign_domains),
            ),
            files_caught=Ratio(int(bool(leaks)), int(bool(self._tunnels))),
            leaks=tuple(sorted(leaks, key=lambda leak: leak.opened)),
            antivirus_cases=antivirus,
            unlabelled_cases=len(claims) - len(leaks) - false - antivirus,
        )

    def _chunks(self) -> Iterator[NDArray[Any]]:
        self._file.seek(0)
        while data := self._file.read(_CHUNK * ROW.itemsize):
            yield np.frombuffer(data, ROW)


class _Verdicts:
    """What the rows say about each claim."""

    def __init__(self, claims: Sequence[Claim]) -> None:
        self.is_true, self.names, self.sent = [False] * len(claims), [0] * len(claims), [0] * len(claims)
        self.caught: set[int] = set()
        self.domains: dict[int, set[int]] = {BENIGN: set(), ANTIVIRUS: set()}  # claimed, with that label
        self._claims = claims
        self._by_domain: dict[int, list[int]] = defaultdict(list)
        for number, claim in enumerate(claims):
            for domain in claim.domains:
                self._by_domain[domain].append(number)

    def read(self, rows: NDArray[Any]) -> None:
        rows = rows[np.isin(rows["domain"], np.fromiter(self._by_domain, np.int64))]
        for label, domains in self.domains.items():
            domains.update(rows["domain"][rows["label"] == label].tolist())
        exfil = rows[rows["label"] == EXFIL]
        exfil = exfil[np.argsort(exfil["domain"])]
        keys, starts = np.unique(exfil["domain"], return_index=True)
        for domain, sent in zip(keys.tolist(), np.split(exfil, starts[1:]), strict=False):
            for number in self._by_domain[domain]:
                self._weigh(number, domain, sent)

    def _weigh(self, number: int, domain: int, rows: NDArray[Any]) -> None:
        claim = self._claims[number]
        before = rows["sent"][rows["ts"] <= claim.opened]
        self.names[number] += int(np.count_nonzero(before))
        self.sent[number] += int(before.sum())
        clients = rows["client"][(rows["ts"] >= claim.first) & (rows["ts"] <= claim.last)]
        if len(clients) and (claim.clients is None or np.isin(clients, claim.clients).any()):
            self.is_true[number] = True
            self.caught.add(domain)
