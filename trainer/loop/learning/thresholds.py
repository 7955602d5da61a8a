"""Every tuned number of retraining and the gate, with its unit and meaning. A share runs from 0 to 1."""

from typing import NamedTuple


class LearningThresholds(NamedTuple):
    # What a label teaches.
    certain_score: float = (
        0.9  # median score from which a benign label is kept quiet by rule, and not learned
    )
    learned_share: float = 0.5  # of a tunnel's samples, which a model must flag to have got it right
    false_share: float = 0.2  # of a benign channel's samples, from which a model has got it wrong
    full_surprise: float = 0.3  # error in the first model's mean score, which earns a label its full weight
    least_surprise: float = 0.01  # the share of that weight which any label has
    benign_weight: float = 0.08  # of an exfil label's; any more hides the tunnels that look like it
    channel_weight: float = 0.01  # of one tunnel, as a share of the base set's weight
    most_weight: float = 0.2  # of all labels, likewise
    recent_weight: float = 0.3  # of the recent channels that are presumed benign, likewise
    counterexample_weight: float = 0.15  # of an ordinary name in a tunnel's place, beside the tunnel's own
    settled_names: float = 8  # in its channel, before which a tunnel's query weighs less: it has no history
    boldness: tuple[float, ...] = (1.0, 0.4)  # how far copies stray from the labels, in each try
    tunnel_bag_weight: float = 10.0  # in the second stage, where a simulated tunnel weighs about 4
    benign_bag_weight: float = 30.0  # likewise; a benign channel of the base set weighs 100
    most_of_sample: float = 8  # names that one sample stands for, as after a swap

    # Labels that disagree with the rest.
    peer_factor: float = 4  # times as much new information, either way, as a channel's peers may have sent
    sure_bits: float = 4000  # new ones, half a kilobyte, from which a channel has sent much
    fewest_labels: int = 2  # that bear out a miss outside the margin
    sure_labels: int = 4  # that bear out a miss which sent little; three wrong ones do meet by chance
    clear_majority: float = 2  # times the benign labels that those must be
    most_lookalikes: int = 8  # quiet hosts and domains like a miss, beyond which it is ordinary here
    most_blamed: int = 2  # kinds of miss that are set aside, one at a time, for a model's false alarms

    # The gate. Two forests fitted on the same rows differ by about each slack, so that is no loss.
    held_out_share: float = 1 / 3  # of each kind's channels, or of the samples of a kind's only one
    gain: float = 0.02  # of recall or of false positives, on some kind that the current model gets wrong
    label_slack: float = 0.04  # of recall, on labels
    kind_slack: float = 0.25  # of recall, on one kind of labelled tunnel, which may have 16 samples in all
    label_false_slack: float = 0.001  # of the queries labelled benign
    recall_slack: float = 0.01  # on the base set
    family_slack: float = 0.04  # of recall, on one family of the base set
    family_rows: int = 3  # that such a family may lose as well
    fewest_of_family: int = 50  # rows; a smaller family counts only in the overall recall
    false_factor: float = 1.15  # times the base set's false positives
    false_slack: float = 0.001  # of the base set's benign rows, on top of that
    flood: int = 8  # newly flagged recent channels, beyond which they can't all be real
    flood_share: float = 0.01  # the same, as a share of recent channels, where that is more
    lookalike_weight: float = 0.1  # in that count, of a channel that looks like a labelled tunnel
    near: float = 2.0  # steps of `likeness`, within which a channel may be a labelled tunnel's variant
    stray_share: float = 0.0003  # of the other recent channels' queries, which it may flag beyond the old one
    stray_queries: float = 5  # the same, where that is more
    small_site: float = 10_000  # recent queries, under which one sample's luck would be more than that share
    small_stray_share: float = 0.003  # the share that holds there


LEARNING = LearningThresholds()
