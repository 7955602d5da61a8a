import numpy as np
import pytest

from exfilwatch.datasets.exfil.campaigns import Obfuscation
from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.mixed import attacked_days
from exfilwatch.sensor.batch import EXFIL, Batch


@pytest.mark.parametrize("kind", ["loud", "obfuscated", "mixed"])
def test_days_follow_in_order_and_lose_no_query_at_midnight(kind):
    days = list(attacked_days(Network(30), 3, kind, 0.2, Obfuscation(gap=7200)))
    whole = Batch.join([batch for batch, _ in days])
    assert np.all(np.diff(whole.ts) >= 0)
    assert np.sum(whole.label == EXFIL) == sum(one.queries for _, campaigns in days for one in campaigns)
    assert np.mean(whole.label == EXFIL) == pytest.approx(0.2, abs=0.001)
