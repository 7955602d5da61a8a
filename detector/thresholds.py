"""Every number between a query's score and a case that is set by hand, with its unit and meaning.

Kernels compile these in. The monitor's and the reviews' numbers are in `drift.thresholds`, and the
loop's in `trainer.loop.learning.thresholds`, so that tuning those compiles nothing.
"""

from typing import NamedTuple

HOUR = 3600.0
DAY = 86_400.0

FLAGGED = 0.5  # a query is flagged from this score up
MARGIN = (0.25, 0.75)  # the scores at which the forest is unsure
SUSPECT = MARGIN[0]  # a query is suspect from this score up


class Thresholds(NamedTuple):
    # What is evidence.
    fewest_fresh_bits: float = 10  # bits that make a new name evidence, though it scores low
    alone_share: float = 0.9  # of a domain's new information, from which a client has the domain to itself
    little_used_share: float = (
        0.2  # of a domain's queries that are new names, from which it has little other use
    )
    idle: float = 7 * DAY  # seconds of quiet, after which a case closes and a channel's evidence starts over

    # How much a name adds is fitted (see `model.suspicion`), and a sum of 1 opens a case.
    channel_memory: float = 2 * DAY  # seconds in which a channel's sum fades to 1/e
    longest_pause: float = (
        3 * HOUR
    )  # seconds of one pause that count for that, so that going slower gains nothing
    pool_memory: float = 12 * HOUR  # the same, for a sum across channels
    secret_bytes: float = 16  # that one name must be able to hold, to open a case alone
    short_name_part: float = 0.55  # of a case, which even the shortest name may bring
    sensitivity_step: float = 3.0  # times the evidence that each lower level of sensitivity needs
    fewest_members: int = 3  # clients or domains that make a pool's case
    least_part: float = 0.08  # of a pool's case that a channel must have brought, to be in it
    joining_part: float = 0.25  # of a case of its own that a channel needs, to join its domain's
    fewest_names: int = 3  # distinct ones, from which a channel is worth a review

    # One odd token under many domains. Each tuple is by a domain's renown: unknown, known and famous.
    token_domains: tuple[float, float, float] = (4.5, 6.5, 7.5)  # domains that open a case

    # Data coming in.
    download_bytes: tuple[float, float, float] = (20_000, 100_000, 500_000)  # in answers, which open a case

    # Streaks: packets that aren't DNS, and random domains.
    streak_length: float = 19.5  # packets or queries from one client to one server, which open a case
    streak_memory: float = HOUR  # seconds in which that count fades to 1/e
    streak_restart: float = 1.1  # a count under which the streak before has ended
    non_dns_bytes: int = 1000  # in all; a port scan or a health check sends less
    smallest_packet: int = 16  # bytes of a packet that counts
    shortest_random_label: int = 12  # characters; among shorter labels, abbreviations look like data
    random_vowel_share: float = 0.25  # at most; encodings have a vowel in six characters or so, and words two
    random_domain_relief: float = 0.25  # taken from the count by each ordinary new domain

    # Forwarders.
    forwarder_memory: float = DAY  # seconds in which the next two counts fade to 1/e
    relayed_queries: float = 2.5  # passed on, above which a client is known to forward
    relayed_unaddressed_weight: float = 0.1  # of a relayed query whose server is unknown
    forwarder_domains: float = 2000  # ordinary domains, which are more than one desktop's
    forwarder_discount: float = 0.1  # the weight of a forwarder's names across domains, which many hosts sent
    resolver_domains: float = (
        7.5  # ordinary domains, asked of an outside server, that show it to be a resolver
    )
    majority_share: float = 0.75  # of its site's queries, above which a client is presumed to forward
    majority_votes: int = 1000  # about the last so many queries decide that

    # What a benign label keeps quiet.
    quiet_length_slack: float = 1.25  # times the labelled names' length, either way
    quiet_growth: float = 10  # times the labelled new information, from which it is new behaviour

    # Cases.
    confident_score: float = 0.75  # mean score that raises severity a step
    key_bytes: float = 1000  # so does this much sent
    document_bytes: float = 100_000  # and this much again
    flood_cases: int = 100  # opened within the next time, after which further ones make one case
    flood_time: float = HOUR  # seconds
    flood_exit_bytes: float = 10_000  # sent by one channel, which then leaves the flood for a case of its own
    growth_notice: int = 10  # times the queries at the last notice, which gives another
    fewest_noticed_queries: int = 10  # from which that growth is counted
    noticed_clients: int = 20  # after these, new clients are listed without a notice each


THRESHOLDS = Thresholds()
