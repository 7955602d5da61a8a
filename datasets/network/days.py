"""A simulated network's benign traffic, a day at a time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from exfilwatch.datasets.network.catalogue import catalogue, new_cdn
from exfilwatch.datasets.network.population import DAY, MAX_HOSTS, ROLES, Population
from exfilwatch.datasets.network.services import MADE_UP, POPULAR_DOMAINS, REPUTATION_ZONES, Service
from exfilwatch.datasets.network.visits import Directory, Visits, positions, zipf
from exfilwatch.datasets.patterns.draws import pick
from exfilwatch.datasets.patterns.pattern import Keys, Numbers, derive, example, fraction, random_keys
from exfilwatch.sensor import hosts as host_numbers
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError

__all__ = ["DAY", "QUERIES_PER_HOST", "REPUTATION_ZONES", "START", "Network"]

START = 1_736_121_600.0  # Monday 6 January 2025, 00:00 UTC
QUERIES_PER_HOST = 330  # a day
MAX_QUERIES_PER_DAY = 20_000_000  # a day is made in memory

# Activities that a person sets off, and so follow the clock and the week.
_HUMAN = {"site", "tenant", "niche", "slip", "probe", "antivirus", "directory", "proxy", "measurement"}
_WEEK = (1.2, 1.25, 1.25, 1.2, 1.1, 0.5, 0.5)  # times the mean of those activities, from Monday on
# Activities that range over all the world's domains, and the share of visits to one never seen before.
_ROAMING = {"site": 0.03, "niche": 0.1, "walk": 0.5, "slip": 0.5, "mail": 0.1, "record": 0.1, "shared": 0.02}
_WORLD = 2_000_000  # domains
_FAVOURITES = 60  # domains that a host keeps returning to
_LOYALTY = 0.55  # share of a host's visits that go to its favourites
# How many services of an activity one host has; it may use any of those that are not listed.
_HABITS = {"app": 40, "poll": 5, "tenant": 4, "survey": 3, "junk": 2, "antivirus": 1, "workload": 25}
_THIRD_PARTIES = 9  # on an average page
_CACHED = 0.4  # share of third parties that need no query
_MENU = 1 << 14  # places in the table from which an activity's services are drawn
_PILOT = 3000  # visits from which an activity's queries per visit are estimated
# Search suffixes that routers hand out. Some are, or look like, public domains.
_ROUTER_SUFFIXES = (
    "{lan|home|localdomain|local|home.arpa}",
    "{lan|home|localdomain|local|home.arpa}",
    "{brand}.{box|ip|home|router|hub}",
    "{gateway|router|home|cpe|hsd1}.{brand}.{net|com}",
    "{brand}{local|wifi|router}.{net|com}",
)
_CLOUD_SUFFIXES = ("ec2.internal", "{us-west-2|eu-west-1}.compute.internal", "c.{brand}-{digit:6}.internal")
_SET_UP, _DAYS, _ADDED = range(3)  # streams of random numbers


class _Addition(NamedTuple):
    """A service that `Network.add_service` added."""

    first_day: int
    share: float
    directory: Directory
    domain: Keys


class Network:
    """Hosts and the services that they use. `queries_per_day` is their total, as a weekly mean.

    `role` is the first host's, from `population.ROLES`. By default that host is a desk, or at times
    a server if it is alone.
    """

    def __init__(
        self,
        hosts: int,
        seed: int = 0,
        queries_per_day: float | None = None,
        start: float = START,
        role: str | None = None,
    ) -> None:
        self.seed = seed
        self.start = start
        self.queries_per_day = hosts * QUERIES_PER_HOST if queries_per_day is None else queries_per_day
        if not 1 <= hosts <= MAX_HOSTS:
            raise InputError(f"a simulated network has 1 to {MAX_HOSTS:,} hosts, not {hosts:,}")
        if not 0 <= self.queries_per_day <= MAX_QUERIES_PER_DAY:
            raise InputError(
                f"a simulated day has at most {MAX_QUERIES_PER_DAY:,} queries, not {self.queries_per_day:,}"
            )
        if role is not None and role not in ROLES:
            raise InputError(f"a simulated host's role is one of {', '.join(ROLES)}, not {role!r}")
        rng = np.random.default_rng([seed, _SET_UP])
        self.popular_domains = list(POPULAR_DOMAINS)
        home = example("{brand:2}.{com|com|org|net|edu|local|lan}", rng)
        self.home_domain = home
        self._people = Population(hosts, rng, role)
        self.roles = self._people.roles  # of each of `clients`
        cloud_suffix = example(pick(rng, _CLOUD_SUFFIXES), rng)
        namespace = example("{default|production|apps|monitoring}", rng)
        self._search_lists = [
            [home],
            [f"corp.{home}", home],
            [example(pick(rng, _ROUTER_SUFFIXES), rng)],
            [f"{namespace}.svc.cluster.local", "svc.cluster.local", "cluster.local", cloud_suffix],
            [cloud_suffix],
        ]
        services: list[Service] = []
        self._menus: dict[str, Numbers] = {}
        for activity, offered in catalogue(rng, home).items():
            weights = np.cumsum([service.weight for service in offered])
            places = (np.arange(_MENU) + 0.5) / _MENU * weights[-1]
            self._menus[activity] = len(services) + np.searchsorted(weights, places)
            services += offered
        self._directory = Directory(services, self._people, self._search_lists)
        self._domains = random_keys(rng, len(services))
        self._salts = {activity: random_keys(rng, 1) for activity in self._menus}
        self._shares = {name: np.cumsum(share) for name, share in self._people.shares.items() if share.any()}
        self._queries_per_visit = {
            activity: self._directory.count(self._visits(activity, _PILOT, rng)) / _PILOT
            for activity in self._shares
        }
        self._additions: list[_Addition] = []

    @cached_property
    def clients(self) -> list[str]:
        return [host_numbers.to_text(address, {}) for address in self._people.addresses.tolist()]

    def midnight(self, day: int) -> float:
        return self.start + day * DAY

    def day(self, n: int, volume: float = 1.0) -> Batch:
        """The queries of day n, counted from 0, in time order."""
        rng = np.random.default_rng([self.seed, _DAYS, n])
        queries = self.queries_per_day * volume
        weekday = _WEEK[int(self.midnight(n) - START) // DAY % 7]
        visits = []
        for activity, shares in self._shares.items():
            wanted = queries * shares[-1] * (weekday if activity in _HUMAN else 1)
            visits.append(
                self._visits(activity, rng.poisson(wanted / self._queries_per_visit[activity]), rng)
            )
        batches = [self._directory.queries(Visits.join(visits), self.midnight(n), rng)]
        for addition in self._additions:
            if n >= addition.first_day:
                batches.append(self._added(addition, queries * weekday, n, rng))
        return Batch.join(batches).in_time_order()

    def add_service(self, first_day: int, share: float = 0.02) -> str:
        """From that day on, a new CDN with machine-made names adds this share. Returns its domain."""
        rng = np.random.default_rng([self.seed, _ADDED, len(self._additions)])
        domain = example("cdn" + MADE_UP, rng)
        directory = Directory([new_cdn(rng, domain)], self._people, self._search_lists)
        self._additions.append(_Addition(first_day, share, directory, random_keys(rng, 1)))
        return domain

    def _added(self, addition: _Addition, queries: float, day: int, rng: Generator) -> Batch:
        def visits(count: int) -> Visits:
            client = self._clients("site" if "site" in self._shares else "poll", count, rng)
            ts = self._people.working_times(client, rng)
            service = np.zeros(count, np.int64)
            return Visits(ts, client, service, addition.domain.repeat(count), random_keys(rng, count))

        queries_per_visit = addition.directory.count(visits(_PILOT)) / _PILOT
        count = rng.poisson(queries * addition.share / queries_per_visit)
        return addition.directory.queries(visits(count), self.midnight(day), rng)

    def _clients(self, activity: str, count: int, rng: Generator) -> Numbers:
        shares = self._shares[activity]
        found: Numbers = np.searchsorted(shares[:-1], rng.random(count) * shares[-1], side="right")
        return found

    def _service(self, activity: str, keys: Keys) -> Numbers:
        chosen: Numbers = self._menus[activity][(keys % np.uint64(_MENU)).view(np.int64)]
        return chosen

    def _visits(self, activity: str, count: int, rng: Generator) -> Visits:
        client = self._clients(activity, count, rng)
        ts = self._people.working_times(client, rng) if activity in _HUMAN else rng.random(count) * DAY
        taste = self._people.keys[client] ^ self._salts[activity]
        if activity in _ROAMING:
            domain = self._roam(activity, taste, rng)
            service = self._service(activity, domain)
        else:
            if activity in _HABITS:
                keys = derive(taste, zipf(rng.random(count), _HABITS[activity]))
            else:
                keys = random_keys(rng, count)
            service = self._service(activity, keys)
            domain = self._domains[service]
        visits = Visits(ts, client, service, domain, random_keys(rng, count))
        if activity == "app":  # which mostly returns to the same few endpoints
            visits = visits._replace(choice=derive(taste ^ domain, zipf(rng.random(count), _FAVOURITES)))
        return self._pages(visits, rng) if activity == "site" else visits

    def _roam(self, activity: str, taste: Keys, rng: Generator) -> Keys:
        """The domains that hosts of these tastes go to."""
        count = len(taste)
        favourite = fraction(derive(taste, zipf(rng.random(count), _FAVOURITES)))
        drawn = np.where(rng.random(count) < _LOYALTY, favourite, rng.random(count))
        known = derive(self._salts[activity], zipf(np.sqrt(drawn), _WORLD))
        return np.where(rng.random(count) < _ROAMING[activity], random_keys(rng, count), known)

    def _pages(self, sites: Visits, rng: Generator) -> Visits:
        """Visits to sites, with the third parties that their pages name and the aliases behind both."""
        third_parties = -np.log1p(-fraction(derive(sites.domain, -2))) * _THIRD_PARTIES
        parts = [sites]
        aliases = np.where(self._people.resolves[sites.client], 1 + third_parties, 0)
        for activity, slots in (("embed", third_parties), ("alias", aliases)):
            page, slot = positions(slots.astype(np.int64))
            asked = rng.random(len(page)) > _CACHED
            page = page[asked]
            choice = derive(sites.domain[page] ^ self._salts[activity], slot[asked])
            service = self._service(activity, choice)
            ts = sites.ts[page] + rng.lognormal(-0.5, 1.2, len(page))
            parts.append(Visits(ts, sites.client[page], service, self._domains[service], choice))
        return Visits.join(parts)
