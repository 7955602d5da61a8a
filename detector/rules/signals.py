"""What a rule tells the case tracker."""

from enum import IntEnum


class Signal(IntEnum):
    NONE = 0
    CHANNEL_TIPPED = 1
    DOMAIN_TIPPED = 2
    ROTATION_TIPPED = 3
    STREAK_TIPPED = 4
    JOINED = 5  # the channel has been added to an open case
    GREW = 6  # its case has reached the size at which it wants to be told
    SAMPLED = 7  # a streak's case wants this name as a sample
    TOKEN_TIPPED = 8
    OUTGREW_FLOOD = 9  # the channel has sent enough for a case of its own
    QUIET_CHANNEL = 10  # a benign label has kept this channel quiet for the first time
    OUTGREW_LABEL = 11  # what a benign label keeps quiet has grown past its limit
