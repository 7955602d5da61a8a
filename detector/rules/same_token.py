"""One client sends the same odd token to many domains: an implant's id, as it looks for its server.

No one of these names carries enough to be suspect, so the forest has no say here.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import Tables
from exfilwatch.detector.rules.pools import add_to_pool, tip_or_join
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import mix


@inline
def applies(fact: Any, row: NDArray[np.float32]) -> bool:
    """A search list, a mail selector and a block-list lookup each repeat a token for good reason."""
    is_routine = row[c.LOCAL] or row[c.SERVICE_LABEL] or row[c.ADDRESS]
    return bool(fact["token"] != 0 and row[c.DIGIT_SHARE] > 0 and not is_routine)


@inline
def judge(
    tables: Tables, evidence: Any, ts: float, token: int, row: NDArray[np.float32], gain: float
) -> tuple[Signal, int]:
    """Returns a signal, and the pool of the client and the token."""
    tokens = evidence["tokens"]
    is_again = token == tokens[0] or token == tokens[1]
    if token != tokens[0]:
        tokens[1] = tokens[0]
        tokens[0] = token
    suspicion = 0.0 if is_again else gain / THRESHOLDS.token_domains[int(row[c.RENOWN])]
    slot = add_to_pool(tables, mix(evidence["client"], token), evidence["domain"], ts, suspicion)
    return tip_or_join(tables, evidence, slot, ts, Signal.TOKEN_TIPPED), slot
