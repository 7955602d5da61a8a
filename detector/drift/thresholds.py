"""Every tuned number of the margin monitor and of the choice of reviews, with its unit and meaning."""

from typing import NamedTuple

from exfilwatch.detector.thresholds import DAY


class DriftThresholds(NamedTuple):
    # The monitor.
    warm_up: float = 3 * DAY  # seconds of traffic: a day to fill the first window, and two of reference
    reference: float = 14 * DAY  # seconds of readings that make the band
    sigmas: float = 3.0  # the band's reach; the paper's 2 is for one test, and this is made 24 times a day
    fewest_channels: float = 1.5  # the floor under sigma, so that a channel or two is never an alarm
    suspect_share: float = 0.25  # of its names, for a channel to be in the margin

    # Reviews.
    looked_at: int = 400  # channels of each ranking
    known_shape_discount: float = 0.1  # the weight of information in names of a known shape
    least_ownership: float = 0.01  # the weight of information sent to a domain that everyone uses
    private_ownership: float = 0.04  # a domain to one client, of whose names a fifth are new
    encoded_digit_share: float = 0.1  # from which names may be one tunnel's across domains


DRIFT = DriftThresholds()
