import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch, Query

WIRES = st.lists(st.binary(min_size=1, max_size=40), max_size=5).map(names.from_labels)
CLIENTS = st.sampled_from(["10.0.0.1", "2001:db8::1", "laptop-7"])
QUERIES = st.lists(
    st.tuples(st.floats(0, 2e9), CLIENTS, WIRES.map(names.to_text)).map(lambda row: Query(*row)), max_size=8
)


@given(WIRES)
def test_any_name_is_printable_text_and_comes_back(wire):
    text = names.to_text(wire)
    assert text.isascii() and text.isprintable() and " " not in text
    assert names.from_text(text) == wire


@given(QUERIES, QUERIES)
def test_a_batch_behaves_as_a_list_of_queries(first, second):
    both, queries = Batch.join([Batch.from_queries(first), Batch.from_queries(second)]), first + second
    assert list(both.to_queries()) == queries
    assert list(both.slice(len(first), len(both)).to_queries()) == second
    assert list(both.take(np.arange(len(both)) % 2 == 0).to_queries()) == queries[::2]
    assert list(both.in_time_order().to_queries()) == sorted(queries, key=lambda query: query.ts)
