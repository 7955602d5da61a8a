"""The hosts of a simulated network: their addresses, roles, habits and hours."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from exfilwatch.datasets.patterns.draws import pick
from exfilwatch.datasets.patterns.pattern import Keys, Numbers, derive, fraction, random_keys
from exfilwatch.sensor.hosts import IPV4_MAPPED

Floats = NDArray[np.float64]

HOUR = 3600
DAY = 86_400
MAX_HOSTS = 1_000_000

_FIRST_IPV4 = IPV4_MAPPED | 0x0A000100  # 10.0.1.0
_IPV6_PREFIX = 0xFD00 << 48
_RESOLVER_IPV4 = (0, IPV4_MAPPED | 0x0A000035)  # 10.0.0.53
_RESOLVER_IPV6 = (_IPV6_PREFIX, 0x53)  # fd00::53
_IPV6_SHARE = 0.04  # of hosts
_HOSTS_IN_SUBNET = 240

# Relative activity in an office, by hour.
_HOURLY = np.array([2, 1, 1, 1, 1, 2, 4, 9, 18, 24, 25, 24, 19, 22, 24, 23, 20, 14, 9, 7, 6, 5, 4, 3])
_SITTINGS = 14  # in which one person's activity of a day falls
_SITTING_SECONDS = 420  # mean distance of a visit from its sitting's centre


@dataclass(frozen=True)
class _Role:
    share: float  # of hosts
    volume: float  # of queries, beside a desk's
    mix: dict[str, float]  # of queries, by activity
    resolves: float = 0  # the chance that it follows CNAMEs and name servers itself


_PERSON = {"site": 58, "app": 16, "poll": 8, "niche": 4, "tenant": 1.5, "survey": 1, "slip": 0.7, "junk": 0.3}
_PERSON |= {"proxy": 0.4, "measurement": 0.4, "shared": 0.3, "record": 0.2, "subscriber": 0.1}
_DESK = _PERSON | {"directory": 9, "probe": 1.5, "reverse": 1, "antivirus": 1}
_RELAYED = {"site": 120, "app": 40, "probe": 10, "junk": 5, "slip": 3, "mail": 3, "reverse": 4, "walk": 1}
_SERVER = {"poll": 40.0, "app": 20, "directory": 20, "reverse": 15, "niche": 5, "junk": 2}
_MAIL = {
    "mail": 45.0,
    "blocklist": 25,
    "reverse": 14,
    "bulk mail": 9,
    "subscriber": 5,
    "poll": 3,
    "record": 2,
}
_CLOUD = {"workload": 60.0, "poll": 20, "app": 10, "reverse": 4, "discovery": 3, "build": 2, "record": 1}
_CLUSTER = {"cluster": 50.0, "workload": 20, "poll": 12, "app": 10, "build": 5, "reverse": 3}
_RUNNER = {"build": 60.0, "workload": 15, "app": 10, "site": 8, "poll": 5, "record": 2}
_DIRECTORY = {"directory": 45.0, "discovery": 20, "reverse": 15, "record": 10, "poll": 10}
_CLUSTER_LIST = 3  # places among a network's search lists
_CLOUD_LIST = 4
_ROLES = {
    "desk": _Role(share=0.545, volume=1, mix=_DESK, resolves=0.08),
    "phone": _Role(share=0.17, volume=0.6, mix=_PERSON | {"app": 45, "niche": 8}),
    "administrator": _Role(0.03, 2, _DESK | {"walk": 20, "reverse": 12, "record": 3, "workload": 4}, 0.3),
    "resolver": _Role(share=0.02, volume=6, mix=_DESK | _RELAYED | {"record": 10}, resolves=1),
    "server": _Role(share=0.06, volume=1, mix=_SERVER | {"subscriber": 3, "record": 1}, resolves=0.2),
    "mail": _Role(share=0.01, volume=4, mix=_MAIL),
    "device": _Role(share=0.09, volume=0.3, mix={"poll": 75, "app": 20, "niche": 5, "junk": 1}),
    "cloud": _Role(share=0.035, volume=1.2, mix=_CLOUD),
    "kubernetes": _Role(share=0.02, volume=2.5, mix=_CLUSTER),
    "ci": _Role(share=0.012, volume=2, mix=_RUNNER),
    "directory": _Role(share=0.008, volume=2, mix=_DIRECTORY, resolves=0.3),
}
ROLES = tuple(_ROLES)
_LONE_ROLES = ("mail", "cloud", "kubernetes", "ci", "directory")
_LONE_SERVER_SHARE = 0.4  # of networks of one host


class Population:
    """Columns with one row for each host."""

    def __init__(self, size: int, rng: np.random.Generator, first_role: str | None = None) -> None:
        roles = list(_ROLES.values())
        self.keys = random_keys(rng, size)
        self.addresses = _addresses(self.keys, ipv6=rng.random(size) < _IPV6_SHARE)
        role = rng.choice(len(_ROLES), size, p=[role.share for role in roles])
        is_lone_server = size == 1 and rng.random() < _LONE_SERVER_SHARE
        drawn_role = pick(rng, _LONE_ROLES) if is_lone_server else "desk"
        role[0] = ROLES.index(first_role or drawn_role)
        self.roles = [ROLES[index] for index in role]
        volume = np.array([role.volume for role in roles])[role] * rng.lognormal(0, 0.9, size)
        self.shares: dict[str, Floats] = {}  # of the network's queries, by activity and host
        for activity in sorted({activity for role in roles for activity in role.mix}):
            mix = np.array([role.mix.get(activity, 0) / sum(role.mix.values()) for role in roles])
            self.shares[activity] = mix[role] * volume * rng.lognormal(0, 0.6, size)
        total = sum(share.sum() for share in self.shares.values())
        self.shares = {activity: share / total for activity, share in self.shares.items()}
        self.resolves = rng.random(size) < np.array([role.resolves for role in roles])[role]
        self.resolves[0] = rng.random() < 0.4  # a lone address is often a router that resolves for others
        self.scrambles = rng.random(size) < np.where(self.resolves, 0.2, 0.005)  # letter case
        # Each of these is the chance that it happens to one lookup.
        self.aaaa = rng.choice([0, 0.1, 1], size, p=[0.45, 0.2, 0.35])
        self.https = rng.choice([0, 0.8], size, p=[0.7, 0.3])
        is_server = np.isin(role, [ROLES.index(name) for name in _LONE_ROLES])
        self.https[is_server] = 0  # browsers ask for this type, and servers' libraries don't
        self.retries = rng.choice([0.005, 0.04, 0.4], size, p=[0.7, 0.25, 0.05])
        self.searches = rng.choice([0, 0.02, 0.6], size, p=[0.7, 0.28, 0.02])
        self.search_list = rng.choice(4, size, p=[0.42, 0.25, 0.3, 0.03])
        self.search_list[role == ROLES.index("cloud")] = _CLOUD_LIST
        nodes = role == ROLES.index("kubernetes")
        self.search_list[nodes] = _CLUSTER_LIST
        self.searches[nodes] = rng.uniform(0.3, 1, nodes.sum())  # pods try the search list first
        self._shift = rng.normal(0, HOUR, size)

    def working_times(self, clients: Numbers, rng: np.random.Generator) -> Floats:
        """Seconds into one day at which the people at these hosts do something."""
        sitting = derive(self.keys[clients] ^ random_keys(rng, 1), rng.integers(0, _SITTINGS, len(clients)))
        passed = np.cumsum([0, *_HOURLY]) / _HOURLY.sum()
        centre = np.interp(fraction(sitting), passed, np.arange(25) * HOUR)
        return centre + self._shift[clients] + rng.laplace(0, _SITTING_SECONDS, len(clients))


def is_ipv4(addresses: Keys) -> NDArray[np.bool_]:
    mapped: NDArray[np.bool_] = (addresses[:, 0] == 0) & (addresses[:, 1] >> 32 == IPV4_MAPPED >> 32)
    return mapped


def resolvers(clients: Keys) -> Keys:
    """The server that each client asks."""
    both = np.array([_RESOLVER_IPV6, _RESOLVER_IPV4], np.uint64)
    return both.take(is_ipv4(clients).astype(np.intp), axis=0)


def _addresses(keys: Keys, ipv6: NDArray[np.bool_]) -> Keys:
    subnet, host = np.divmod(np.arange(len(keys), dtype=np.uint64), np.uint64(_HOSTS_IN_SUBNET))
    addresses = np.zeros((len(keys), 2), np.uint64)
    addresses[:, 1] = _FIRST_IPV4 + subnet * np.uint64(256) + host + np.uint64(10)
    addresses[ipv6, 0] = _IPV6_PREFIX + 1
    addresses[ipv6, 1] = keys[ipv6]
    return addresses
