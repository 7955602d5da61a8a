"""The margin: channels in no case, about which the model is of two minds.

A forest that sees every feature is sure that a short name is benign, whatever else is odd about it. So
the model has members, which each see one family of features. A tunnel that has changed some of its ways
is still suspected by the member that sees the others.

Members score a channel's latest few samples, and only when the monitor or the reviews ask.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.thresholds import DRIFT
from exfilwatch.detector.evidence.store import Channels, EvidenceStore
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.history import MOST_CLIENTS

LATEST = THRESHOLDS.fewest_names  # samples of a channel that members score; every candidate has so many


class Margin(NamedTuple):
    """Of some channels, as columns."""

    is_inside: NDArray[np.bool_]
    doubt: NDArray[np.float32]  # the highest score of any member, or of the forest
    bits: NDArray[np.float64]  # see `data_bits`
    is_routine: NDArray[np.bool_]  # see `are_routine`

    @property
    def bits_inside(self) -> float:
        discount = np.where(self.is_routine, DRIFT.usual_discount, 1.0)
        return float(np.sum(self.bits * discount, where=self.is_inside))


def candidates(store: EvidenceStore, since: float) -> Channels:
    """The recent channels that could carry data, and are in no case.

    Behaviour that is allow-listed or labelled benign never becomes evidence, so it is left out too.
    """
    channels = store.channels()
    return channels.where(
        (channels.names >= THRESHOLDS.fewest_names) & (channels.last >= since) & (channels.case == 0)
    )


def margin_of(model: Model, store: EvidenceStore, channels: Channels) -> Margin:
    samples = store.latest_samples(channels.slot, LATEST)
    by_members = dissent(model, samples["features"])
    is_often_suspect = channels.suspect_names >= DRIFT.suspect_share * channels.names
    is_unsure = (channels.margin_names >= THRESHOLDS.fewest_names) & is_often_suspect
    doubt = np.maximum(by_members, samples["score"].mean(axis=1))
    is_inside = is_unsure | (by_members >= DRIFT.member_score)
    return Margin(is_inside, doubt, data_bits(samples[:, -1]), are_routine(channels, samples[:, -1]))


def data_bits(samples: NDArray[Any]) -> NDArray[np.float64]:
    """The new information that each sample's channel had sent by then, as far as it may be data."""
    row = samples["features"]
    discount = np.where(samples["familiar"] | (row[:, c.LOCAL] > 0), DRIFT.usual_discount, 1.0)
    # A tunnel's domain gets few names twice. A search suffix or a CDN gets many.
    return np.asarray(row[:, c.NEW_BITS] * row[:, c.DOMAIN_NEW_SHARE] * discount)


def are_routine(channels: Channels, samples: NDArray[Any]) -> NDArray[np.bool_]:
    """The channels that put an ordinary day's traffic in the margin, and would drown a tunnel there.

    One kind is a service that many hosts use, whose long names alarm the member that sees only size.
    The other is a short burst, as when a page or a speed test looks up its list of servers.
    """
    is_shared = samples["features"][:, c.DOMAIN_CLIENTS] >= MOST_CLIENTS
    is_burst = (channels.last - channels.first < DRIFT.burst_seconds) & (channels.names < DRIFT.burst_names)
    return np.asarray(is_shared | is_burst)


def dissent(model: Model, features: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each channel, the highest mean score of any member. `features` are by channel and sample."""
    rows = np.ascontiguousarray(features).reshape(-1, c.WIDTH)
    highest = np.zeros(len(features), np.float32)
    for member in model.members.values():
        highest = np.maximum(highest, member.score(rows).reshape(features.shape[:2]).mean(axis=1))
    return highest
