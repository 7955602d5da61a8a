"""The hosts of a simulated network: their addresses, roles, habits and hours."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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
_DESK = _PERSON | {"directory": 9, "probe": 1.5, "reverse": 1, "antivirus": 1}
_RELAYED = {"site": 120, "app": 40, "probe": 10, "junk": 5, "slip": 3, "mail": 3, "reverse": 4, "walk": 1}
_SERVER = {"poll": 40.0, "app": 20, "directory": 20, "reverse": 15, "niche": 5, "junk": 2}
_ROLES = (
    _Role(share=0.58, volume=1, mix=_DESK, resolves=0.08),
    _Role(share=0.17, volume=0.6, mix=_PERSON | {"app": 45, "niche": 8}),  # phone
    _Role(share=0.03, volume=2, mix=_DESK | {"walk": 20, "reverse": 12}, resolves=0.3),  # administrator
    _Role(share=0.02, volume=6, mix=_DESK | _RELAYED, resolves=1),  # resolver, proxy
    _Role(share=0.10, volume=1, mix=_SERVER, resolves=0.2),
    _Role(share=0.01, volume=4, mix={"mail": 40, "blocklist": 35, "reverse": 20, "poll": 5}),  # mail server
    _Role(share=0.09, volume=0.3, mix={"poll": 75, "app": 20, "niche": 5, "junk": 1}),  # printer, camera
)


class Population:
    """Columns with one row for each host."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.keys = random_keys(rng, size)
        self.addresses = _addresses(self.keys, ipv6=rng.random(size) < _IPV6_SHARE)
        role = rng.choice(len(_ROLES), size, p=[role.share for role in _ROLES])
        role[0] = 0  # so that the smallest network has someone at a desk
        volume = np.array([role.volume for role in _ROLES])[role] * rng.lognormal(0, 0.9, size)
        self.shares: dict[str, Floats] = {}  # of the network's queries, by activity and host
        for activity in sorted({activity for role in _ROLES for activity in role.mix}):
            mix = np.array([role.mix.get(activity, 0) / sum(role.mix.values()) for role in _ROLES])
            self.shares[activity] = mix[role] * volume * rng.lognormal(0, 0.6, size)
        total = sum(share.sum() for share in self.shares.values())
        self.shares = {activity: share / total for activity, share in self.shares.items()}
        self.resolves = rng.random(size) < np.array([role.resolves for role in _ROLES])[role]
        self.resolves[0] = rng.random() < 0.4  # a lone address is often a router that resolves for others
        self.scrambles = rng.random(size) < np.where(self.resolves, 0.2, 0.005)  # letter case
        # Each of these is the chance that it happens to one lookup.
        self.aaaa = rng.choice([0, 0.1, 1], size, p=[0.45, 0.2, 0.35])
        self.https = rng.choice([0, 0.8], size, p=[0.7, 0.3])
        self.retries = rng.choice([0.005, 0.04, 0.4], size, p=[0.7, 0.25, 0.05])
        self.searches = rng.choice([0, 0.02, 0.6], size, p=[0.7, 0.28, 0.02])
        self.search_list = rng.choice(4, size, p=[0.5, 0.3, 0.15, 0.05])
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
