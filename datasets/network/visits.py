"""From visits to queries.

A visit is one host turning to one service. It becomes a burst of lookups, and a lookup becomes
one query or several: other record types, search suffixes and retries.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from dns.rdatatype import AAAA, HTTPS, A
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.datasets.network.population import DAY, Floats, Population, resolvers
from exfilwatch.datasets.network.services import ADDRESSES, Service
from exfilwatch.datasets.patterns.pattern import (
    NOTHING,
    Bytes,
    Keys,
    Numbers,
    Patterns,
    derive,
    fraction,
    mix,
    random_keys,
)
from exfilwatch.sensor.batch import BENIGN, Batch
from exfilwatch.sensor.kernels.compile import kernel

_PLAIN_HOSTS = 4  # ordinary host names in a zone of machine-made ones
_MAX_BURST = 254  # so that a sweep stays within its subnet
_SEARCH_WAIT = 0.004  # seconds from one search suffix to the next
_TYPE_WAIT = 0.0004  # median seconds from an A query to its AAAA or HTTPS
_RETRY_WAITS = (0.0001, 0.03, 1, 2, 5)  # seconds
_CASE_BIT = 0x20


class Visits(NamedTuple):
    ts: Floats  # seconds into the day
    client: Numbers
    service: Numbers
    domain: Keys
    choice: Keys  # decides the items, so that a page needs the same names each time

    @classmethod
    def join(cls, parts: Sequence["Visits"]) -> "Visits":
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


class _Lookups(NamedTuple):
    ts: Floats
    client: Numbers
    qtype: Numbers
    parts: Numbers  # the patterns of the subdomain, the zone and the search suffix
    keys: Keys
    counter: Numbers


def positions(counts: Numbers) -> tuple[Numbers, Numbers]:
    """For runs of these lengths laid end to end: each element's run, and its place in that run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def zipf(fractions: Floats, size: Numbers | int) -> Numbers:
    """Ranks from 0 up to `size`, rank r with a chance of about 1 / (r + 1)."""
    return np.exp(fractions * np.log1p(size)).astype(np.int64) - 1


class Directory:
    """Services as columns, for the hosts of one network."""

    def __init__(
        self, services: Sequence[Service], people: Population, search_lists: Sequence[Sequence[str]]
    ) -> None:
        self._people = people
        self._patterns = Patterns()
        add = self._patterns.add
        self._forms = np.array([add(pattern) for service in services for pattern in service.patterns])
        self._form_count = np.array([len(service.patterns) for service in services])
        self._first_form = np.cumsum(self._form_count) - self._form_count
        self._zone = np.array([add(service.zone) for service in services])
        self._plain_form = add("{host}")
        self._suffixes = np.array([add(suffix) for suffixes in search_lists for suffix in suffixes])
        self._suffix_count = np.array([len(suffixes) for suffixes in search_lists])
        self._first_suffix = np.cumsum(self._suffix_count) - self._suffix_count
        traits = ("pool", "burst", "gap", "jitter", "plain", "qtype", "even", "searched")
        self._traits = {trait: np.array([getattr(one, trait) for one in services]) for trait in traits}

    def count(self, visits: Visits) -> float:
        """How many queries to expect of these visits."""
        people = self._people
        client = visits.client
        service = visits.service
        burst = self._traits["burst"][service]
        lookups = burst * (1 - (1 - 1 / burst) ** _MAX_BURST)
        searches = self._search_chance(client, service) * self._suffix_count[people.search_list[client]]
        types = np.where(self._is_address(service), (people.aaaa + people.https)[client], 0)
        return float(np.sum(lookups * (1 + searches) * (1 + types) * (1 + people.retries[client])))

    def queries(self, visits: Visits, midnight: float, rng: Generator) -> Batch:
        """In time order. What runs past the end of the day comes round to its start."""
        lookups = self._lookups(visits, rng)
        names, offsets = self._patterns.spell(lookups.parts, lookups.keys, lookups.counter)
        row, ts, qtype = self._repeats(lookups, rng)
        microseconds = (ts * 1e6).astype(np.int64) % (DAY * 10**6)
        # Sorting the row along with its time is faster than a stable sort, and as reproducible.
        bits = np.uint64(len(row).bit_length())
        packed = np.sort(microseconds.view(np.uint64) << bits | np.arange(len(row), dtype=np.uint64))
        order = (packed & ((np.uint64(1) << bits) - np.uint64(1))).view(np.int64)
        row = row[order]
        client = lookups.client[row]
        places = np.concatenate([[0], np.cumsum(np.diff(offsets)[row])])
        buffer = np.empty(places[-1], np.uint8)
        case_key = random_keys(rng, 1)[0]
        _copy(names, offsets[row], self._people.scrambles[client], case_key, buffer, places)
        addresses = self._people.addresses
        return Batch(
            ts=midnight + (packed >> bits) / 1e6,
            client=addresses.take(client, axis=0),
            server=resolvers(addresses).take(client, axis=0),
            qtype=qtype[order].astype(np.uint16),
            label=np.full(len(row), BENIGN, np.int8),
            names=buffer,
            offsets=places,
        )

    def _is_address(self, service: Numbers) -> NDArray[np.bool_]:
        return np.asarray(self._traits["qtype"][service] == ADDRESSES)

    def _search_chance(self, client: Numbers, service: Numbers) -> Floats:
        habit = np.where(self._is_address(service), self._people.searches[client], 0)
        return np.where(self._traits["searched"][service], 1.0, habit)

    def _lookups(self, visits: Visits, rng: Generator) -> _Lookups:
        traits = self._traits
        bursts = rng.geometric(1 / traits["burst"][visits.service])
        visit, place = positions(np.minimum(bursts, _MAX_BURST))
        size = len(visit)
        service = visits.service[visit]
        client = visits.client[visit]
        gaps = traits["gap"][service] * np.exp(traits["jitter"][service] * rng.normal(size=size))
        elapsed = np.cumsum(gaps)
        ts = visits.ts[visit] + elapsed - elapsed[np.arange(size) - place]

        drawn = fraction(derive(visits.choice[visit], place))
        pool = traits["pool"][service]
        plain = rng.random(size) < traits["plain"][service]
        item = zipf(drawn, np.where(plain, _PLAIN_HOSTS, pool))
        item = np.where(traits["even"][service], (drawn * pool).astype(np.int64), item)
        form = self._forms[self._first_form[service] + item % self._form_count[service]]
        parts = np.full((size, 3), NOTHING)
        parts[:, 0] = np.where(plain, self._plain_form, form)
        parts[:, 1] = self._zone[service]
        domain = visits.domain[visit]
        device = derive(domain ^ self._people.keys[client], 0)
        session = random_keys(rng, len(visits.ts))[visit]
        keys = np.stack([domain, derive(domain, item), device, session, random_keys(rng, size)], axis=1)
        lookups = _Lookups(ts, client, traits["qtype"][service], parts, keys, place + 1)
        is_searched = rng.random(size) < self._search_chance(client, service)
        return self._search(lookups, np.flatnonzero(is_searched))

    def _search(self, lookups: _Lookups, rows: Numbers) -> _Lookups:
        """These rows once more with each of their host's search suffixes."""
        search_list = self._people.search_list[lookups.client[rows]]
        run, place = positions(self._suffix_count[search_list])
        more = _Lookups(*(column[rows[run]] for column in lookups))  # type: ignore[arg-type]
        more.parts[:, 2] = self._suffixes[self._first_suffix[search_list[run]] + place]
        more.ts[:] += _SEARCH_WAIT * (place + 1)
        return _Lookups(*(np.concatenate(pair) for pair in zip(lookups, more, strict=True)))

    def _repeats(self, lookups: _Lookups, rng: Generator) -> tuple[Numbers, Floats, Numbers]:
        """The lookup, time and type of every query."""
        people = self._people
        size = len(lookups.ts)
        addresses = lookups.qtype == ADDRESSES
        rows = [np.arange(size)]
        times = [lookups.ts]
        types = [np.where(addresses, A, lookups.qtype)]
        for qtype, habit in ((AAAA, people.aaaa), (HTTPS, people.https)):
            also = np.flatnonzero(addresses & (rng.random(size) < habit[lookups.client]))
            rows.append(also)
            times.append(lookups.ts[also] + rng.lognormal(np.log(_TYPE_WAIT), 1.5, len(also)))
            types.append(np.full(len(also), qtype))
        row = np.concatenate(rows)
        ts = np.concatenate(times)
        qtypes = np.concatenate(types)
        again = np.flatnonzero(rng.random(len(row)) < people.retries[lookups.client[row]])
        wait = rng.choice(_RETRY_WAITS, len(again)) * rng.uniform(1, 1.05, len(again))
        return np.append(row, row[again]), np.append(ts, ts[again] + wait), np.append(qtypes, qtypes[again])


@kernel
def _copy(
    names: Bytes, starts: Numbers, scrambled: NDArray[np.bool_], key: np.uint64, out: Bytes, offsets: Numbers
) -> None:
    """Gather names, some in random letter case. No length of a label is as high as a letter."""
    for row in range(len(starts)):
        name = names[starts[row] :]
        place = out[offsets[row] : offsets[row + 1]]
        for at in range(len(place)):
            place[at] = name[at]
        if scrambled[row]:
            for at in range(len(place)):
                key = mix(key)
                if ord("a") <= place[at] | _CASE_BIT <= ord("z") and key >> np.uint64(63):
                    place[at] ^= _CASE_BIT
