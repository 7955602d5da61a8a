import re
from pathlib import Path

import numpy as np

from exfilwatch.sensor.batch import BENIGN, EXFIL

PAGE = Path(__file__).parents[2] / "docs/simulator.md"


def test_the_example_in_the_docs_gives_a_day_with_its_tunnel():
    [example] = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    variables = {}
    exec(example, variables)
    day = variables["wednesday"]
    tunnel = list(day.take(day.label == EXFIL).to_queries())
    assert len(tunnel) == 200
    assert all(query.qname.endswith(".example.com") for query in tunnel)
    assert np.sum(day.label == BENIGN) > 50_000
    assert np.all(np.diff(day.ts) >= 0)
