"""Names such as `mail` or `autodiscover`, which are no part of a tunnel whatever they score.

A score can't tell them, since a tunnel's history raises that of every name in its channel.
"""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.columns import BITS, BITS_PER_CHAR

# Under the trigram model. `portal` costs 21 bits, and `autodiscover` 43, at 3.4 a character.
_FEW_BITS, _WORD_BITS, _WORD_BITS_PER_CHAR = 24, 48, 3.6


def is_everyday(features: NDArray[np.float32]) -> NDArray[np.bool_]:
    bits, is_wordlike = features[:, BITS], features[:, BITS_PER_CHAR] <= _WORD_BITS_PER_CHAR
    return np.asarray((bits <= _FEW_BITS) | ((bits <= _WORD_BITS) & is_wordlike))
