"""Every tuned number of the margin monitor and of the choice of reviews, with its unit and meaning."""

from typing import NamedTuple

from exfilwatch.detector.thresholds import DAY


class DriftThresholds(NamedTuple):
    # The margin.
    member_score: float = 0.6  # from which one member disputes that a channel is ordinary
    suspect_share: float = 0.25  # of its names, from which the forest itself is unsure of a channel
    usual_discount: float = 0.1  # the weight of information in local names, known shapes and routine channels
    burst_seconds: float = 600  # within which a routine burst is over
    burst_names: int = 500  # distinct ones, from which a burst is routine no longer

    # The monitor.
    warm_up: float = 3 * DAY  # seconds of traffic: a day to fill the first window, and two of reference
    reference: float = 14 * DAY  # seconds of readings that make the band
    slow_reference: float = 56 * DAY  # seconds for which older readings bound the band too
    slow_step: int = 5  # one reading in so many is kept that long; they come round to every hour of the day
    fewest_slow: int = 14  # readings, about three days' worth, from which the slow reference counts
    sigmas: float = 3.0  # the band's reach; the paper's 2 is for one test, and this is made 24 times a day
    fall_factor: float = 2.0  # times that reach, downward; density falls as a new site's history settles
    least_sigma: float = 0.02  # of density
    least_sigma_bits: float = 5000  # the same in bits, so that one talkative channel is never an alarm

    # Reviews.
    looked_at: int = 400  # channels of each ranking
    least_ownership: float = 0.01  # the weight of information sent to a domain that everyone uses
    private_ownership: float = 0.04  # a domain to one client, of whose names a fifth are new
    encoded_digit_share: float = 0.1  # from which names may be one tunnel's across domains
    lookalikes: int = 2  # reviews after a miss, of channels that look like it


DRIFT = DriftThresholds()
