import numpy as np
import pytest

from exfilwatch.trainer.evaluation.baselines import BASELINES, Counting


@pytest.mark.parametrize("baseline", BASELINES, ids=lambda baseline: baseline.name)
@pytest.mark.parametrize("step", [7, 5000])
def test_a_baseline_flags_what_exact_sets_would(baseline, step):
    rng = np.random.default_rng(0)
    keys = rng.integers(-(2**63), 2**63, 1000)
    ts, name = 1.7e9 + np.sort(rng.random(5000)) * 1500, rng.integers(0, 30, 5000) * rng.integers(1, 30, 5000)
    domain, size = keys[name % 3], name % 50
    seen, expected = {}, []
    for row in range(5000):
        sizes = seen.setdefault((domain[row], ts[row] // baseline.window), {})
        sizes[name[row]] = size[row] if baseline.counts_bytes else size[row] > 0
        expected.append(sum(sizes.values()) >= baseline.threshold)
    counting, columns = Counting(baseline), (ts, domain, keys[name], size)
    found = [counting.flag(*(one[at : at + step] for one in columns)) for at in range(0, 5000, step)]
    assert np.concatenate(found).tolist() == expected
    assert 0 < sum(expected) < 5000
