"""Every tuned number between a query's score and a case, with its unit and meaning.

Kernels compile these in. The monitor's and the reviews' numbers are in `drift.thresholds`, and the
loop's in `trainer.loop.thresholds`, so that tuning those compiles nothing.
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

    # What one name adds to suspicion.
    usual_bits: float = 300  # bits and fresh bits together, of a name whose size is 1
    least_size: float = 0.35  # of any name
    most_size: float = 3.0
    digest_bytes: float = (
        44  # an address lookup that carries no more, such as a SHA-256 and a tag, has size 1 at most
    )
    known_shape_score: float = 0.85  # above which a name of a known shape adds anything
    known_shape_weight: float = 0.2  # suspicion that such a name adds at most
    most_relief: float = 0.1  # suspicion that one ordinary name takes away, so that padding doesn't pay

    # One client and one domain.
    fewest_names: int = 3  # flagged names in a channel; also the fewest clients or domains in a pool
    channel_suspicion: float = 2.2  # at which a channel opens a case
    channel_memory: float = 2 * DAY  # seconds in which its suspicion fades to 1/e

    # Pools: one client over many domains, or many clients under one domain.
    rotation_suspicion: float = 2.2  # at which one client's names of one shape open a case
    domain_suspicion: float = 5.0  # at which a domain's clients together do
    pool_memory: float = 12 * HOUR  # seconds in which a pool's suspicion fades to 1/e
    same_member_weight: float = 0.1  # of a name from the same channel as the pool's last
    rotation_relief: float = 0.05  # suspicion that an ordinary name takes from a rotation
    rotation_margin_weight: float = 0.4  # times its score: what a suspect name adds when the client returns
    pure_share: float = 0.6  # of a channel's names that must be suspect for that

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
    majority_share: float = 0.75  # of its site's queries, above which a client is presumed to forward
    majority_votes: int = 1000  # about the last so many queries decide that

    # What a benign label keeps quiet.
    quiet_length_slack: float = 1.25  # times the labelled names' length, either way
    quiet_growth: float = 10  # times the labelled new information, from which it is new behaviour

    # Cases.
    confident_score: float = 0.75  # mean score that raises severity a step
    key_bytes: float = 1000  # so does this much sent
    document_bytes: float = 100_000  # and this much again
    growth_notice: int = 10  # times the queries at the last notice, which gives another
    fewest_noticed_queries: int = 10  # from which that growth is counted
    noticed_clients: int = 20  # after these, new clients are listed without a notice each


THRESHOLDS = Thresholds()
