"""Every hand-set number that decides what a diagnosis says. docs/drift-reports.md gives the rules.

A share runs from 0 to 1. Numbers that only size a computation, such as a count of trees, stay
beside that computation.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class DiagnosisThresholds:
    # Any finding

    significance: float = 0.01
    """P-value below which a moved feature or a rise in errors is not put down to chance."""
    share_factor: float = 3
    """Times by which a share must grow or shrink to have moved."""
    fewest_queries: int = 20
    """Queries, or records, that a share must rest on."""
    fewest_channels: int = 30
    """Channels in each window, below which the drift score is mostly chance."""
    slow_reference_seconds: float = 6.5 * 86_400
    """Seconds between the ends of the days that are kept as slow references: a week, give or take."""
    decimals: int = 3
    """Decimal places to which features are compared. A move in finer ones means nothing."""

    # Data quality

    fault_share: float = 0.02
    """Share of records that a fault must affect to be reported."""
    severe_fault_share: float = 0.2
    """Share of records: a fault that rises by this much, or a loss this large, need not have multiplied."""
    reference_fault_share: float = 0.1
    """Share of the reference's records with a fault, from which the reference counts as damaged."""
    silence_seconds: float = 900
    """Seconds with no query that can be an outage."""
    silence_factor: float = 5
    """Times the reference's longest silence that an outage must last."""
    silenced_queries: int = 500
    """Queries that would have come during an outage, at the mean rate."""

    # Concept drift

    miss_rise: float = 0.3
    """Rise in the share of exfil channels that the model missed."""
    false_flag_rise: float = 0.02
    """Rise in the share of benign channels that the model flagged."""
    fewest_errors: int = 3
    """Channels that the model must get wrong now; also the earlier labels that a comparison needs."""
    usual_miss_share: float = 0.1
    """Share of exfil channels assumed missed before, if the earlier labels are too few."""
    usual_false_flag_share: float = 0.01
    """Share of benign channels assumed flagged before, if the earlier labels are too few."""

    # Covariate drift

    drift_score: float = 0.25
    """Drift score, from 0 to 1, that ordinary days stay under."""
    feature_effect: float = 0.1
    """Kolmogorov-Smirnov distance by which a feature of the name must move."""
    history_effect: float = 0.3
    """Kolmogorov-Smirnov distance for a feature of timing or history, which weekends move too."""
    query_type_effect: float = 0.2
    """Cramér's V by which the mix of query types must move. A simulated weekend gives about 0.12."""
    separation: float = 0.9
    """Drift score and effect so large that one channel is enough, whatever the p-value."""
    separation_queries: int = 100
    """Queries in each window that such a separation must rest on."""
    settled_seconds: float = 7 * 86_400
    """Seconds of traffic after which the counters of channels and domains stop growing."""
    history_factor: float = 2
    """Times as many queries as the other that an unsettled window may have behind it."""
    margin_rise: float = 0.03
    """Rise in the share of queries in the margin. Benign bursts cause smaller ones."""
    new_service_share: float = 0.1
    """Share of the current queries that makes a domain a new service."""
    new_service_factor: float = 10
    """Times its share in the reference that a new service must reach."""
    new_service_clients: int = 3
    """Clients that a new service must have."""

    # Label drift

    labelled_change: float = 0.001
    """Change in the share of queries labelled exfil."""
    flagged_change: float = 0.02
    """Change in the share of queries flagged, where there are no labels. Benign bursts cause smaller ones."""

    # The domains and hosts behind a change

    movers_per_reason: int = 5
    """Domains, and hosts, that are listed for each reason."""
    mover_queries: int = 3
    """Sampled queries that a domain or host needs to be listed. A miss needs only one."""
    talkative_bits: float = 4000
    """New bits in a channel, half a kilobyte, that make a new domain talkative."""
    busier_factor: float = 3
    """Times by which the share of a domain or host must grow for it to be busier."""
    busier_significance: float = 1e-4
    """P-value of that growth. It is small because every domain and host is tested."""
    unlike_belief: float = 0.75
    """The classifier's probability that a query is current, from which it is unlike the reference."""
    named_domains: int = 3
    """Domains that a finding names. It names their clients too, if they are fewer than this."""
    named_share: float = 0.1
    """Share of the busiest suspicious domain's queries that another needs to be named with it."""

    # New clusters of names

    new_name_neighbours: int = 4
    """Names of its own window that must be nearer than any of the reference, for a name to be new."""
    smallest_cluster: int = 6
    """Distinct new names that make a cluster."""


THRESHOLDS = DiagnosisThresholds()
