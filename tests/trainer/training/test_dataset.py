import numpy as np

from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch, Query
from exfilwatch.trainer.training.dataset import TrainingSet, without_reputation
from exfilwatch.trainer.training.models import material_of
from support.traffic import HOST, batch_of, starter, tunnel


def exfil(*domains, count):
    sent = batch_of(one._replace(label=EXFIL) for one in tunnel(*domains, count=count))
    return material_of([sent], starter(), "x").rows


def test_a_loud_tunnel_is_thinned_and_a_short_one_kept_whole():
    assert len(exfil("a.com", count=10)) == 10 and 40 < len(exfil("a.com", count=3000)) < 100


def test_unlabelled_queries_give_no_rows():
    assert len(material_of([batch_of(tunnel("a.com"))], starter()).rows) == 0


def test_no_tunnel_is_on_both_sides_of_the_split():
    fitted, held = exfil(*(f"d{number}.com" for number in range(60)), count=300).split()
    assert 0 < len(held) < len(fitted) and not set(fitted.group) & set(held.group)


def test_rounded_rows_come_back_from_their_file(tmp_path):
    rows = exfil("a.com", count=10)
    (tmp_path / "rows.npz").write_bytes(rows.rounded().to_bytes())
    loaded = TrainingSet.load(tmp_path / "rows.npz")
    assert np.array_equal(loaded.features, rows.rounded().features) and set(loaded.family) == {"x"}
    assert np.allclose(loaded.features, rows.features, rtol=0.01)


def test_only_benign_reputation_lookups_are_left_out():
    sent = [("x.E5.sk", BENIGN), ("x.e5.sk", EXFIL), ("e5.sk.a.com", BENIGN)]
    kept = without_reputation(Batch.from_queries(Query(0, HOST, name, label=label) for name, label in sent))
    assert [(one.qname, one.label) for one in kept.to_queries()] == sent[1:]
