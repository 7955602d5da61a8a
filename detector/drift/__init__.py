"""Noticing that traffic has changed under the model, and finding out how.

    margin           the channels about which the model's members disagree
    margin_monitor   MD3: an alarm when the share of new information in the margin leaves its usual band
    reviews          which channels to ask an analyst about, flagged or not
    review           one such question, and its kinds
    evictions        a count of the channels that were dropped before they could be reviewed
    likeness         when two channels look alike
    thresholds       the tuned numbers of all these
    diagnosis/       what changed between two windows of traffic, in words and charts

An alarm is only a suspicion, since it rests on no label. `trainer.loop` asks for reviews to judge it,
and retrains if they show a miss.

The monitor and the reviews read the evidence store, and change nothing in it.
"""
