"""Names such as `mail` or `autodiscover`, which are no part of a tunnel whatever they score.

A score can't tell them, since a tunnel's history raises that of every name in its channel.
"""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.pipeline import Scored
from exfilwatch.sensor.features.registry import BITS, BITS_PER_CHAR, DIGIT_SHARE, NEW

# Under the trigram model. `portal` costs 21 bits, and `autodiscover` 43, at 3.4 a character.
_FEW_BITS = 24
_WORD_BITS = 48
_WORD_BITS_PER_CHAR = 3.6
_NUMBER_SHARE = 0.75  # of digits, from which a name is a number: `8152`, and not `mx01`


def is_everyday(features: NDArray[np.float32]) -> NDArray[np.bool_]:
    bits = features[:, BITS]
    is_wordlike = features[:, BITS_PER_CHAR] <= _WORD_BITS_PER_CHAR
    return np.asarray((bits <= _FEW_BITS) | ((bits <= _WORD_BITS) & is_wordlike))


def is_ordinary(scored: Scored, everyday: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Queries that show a use of their zone other than the tunnel.

    Among a tunnel's thousands of short names, such as iodine's pings, a few are wordlike by chance. So
    a new one counts only when it comes again. An allow-listed query is no evidence, and counts.
    A number is short too, but it is what an idle implant sends.
    """
    is_one_off = scored.facts["novelty"] == NEW
    may_be_chance = is_one_off & (scored.features[:, BITS] > _FEW_BITS)
    is_number = scored.features[:, DIGIT_SHARE] >= _NUMBER_SHARE
    return np.asarray((everyday & ~may_be_chance & ~is_number) | (scored.evidence == 0))
