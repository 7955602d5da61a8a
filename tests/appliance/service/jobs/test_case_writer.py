import numpy as np
import pytest

from exfilwatch.appliance.service import checkpoint
from exfilwatch.appliance.service.jobs.case_writer import CaseWriter
from exfilwatch.appliance.service.jobs.loop_runner import LoopRunner
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.store import cases, events, labels, models
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.trainer.loop.ports import Version
from support.service import ManualClock
from support.stored import START, tunnel


@pytest.fixture
def database(tmp_path):
    return Database.create(tmp_path)


def record(database, scorer, *batches):
    """As one run of the service would. Returns the stored cases."""
    recorder = CaseWriter(database, scorer)
    for batch in batches:
        recorder.note(scorer.score(batch).notices)
    recorder.refresh(at_once=True)
    while recorder.is_behind:
        recorder.write()
    with database.reading() as connection:
        return [stored.case for stored in cases.find(connection, cases.Filter(), order="latest")]


def fresh():
    return TrafficState(Pipeline(Model.load()))


def test_a_tunnel_that_outlasts_a_crash_of_a_tap_stays_one_case(database):
    (before,) = record(database, fresh(), tunnel("a.leak.com"))
    scorer = fresh()
    (after,) = record(database, scorer, tunnel("b.leak.com", start=START + 100, count=50))
    assert (after.id, after.opened, after.last) == (before.id, before.opened, START + 149)
    assert scorer.pipeline.cases.evidence_of(before.id)
    with database.reading() as connection:
        assert [event.kind for event in events.after(connection, 0, 10)] == ["opened", "rose in severity"]


def test_a_benign_label_given_after_the_checkpoint_holds_after_a_crash(database, tmp_path):
    scorer = fresh()
    (case,) = record(database, scorer, tunnel("a.leak.com"))
    checkpoint.write(tmp_path, scorer.snapshot())
    with database.writing() as connection:
        labels.add(connection, case.id, "benign", "one")
        models.add(connection, Version(1, None, 0, "the first model"), Model.load())
    restored = TrafficState.restore(tmp_path, Model.load(), Policy())
    assert restored.pipeline.cases.all() == [case]
    LoopRunner(database, restored.pipeline, Policy(), 10, None, ManualClock()).listen()
    assert restored.pipeline.cases.all() == []


def test_a_checkpoint_gives_back_every_array(database, tmp_path):
    scorer = fresh()
    record(database, scorer, tunnel("a.leak.com"), tunnel("other.com", start=START + 86_400))
    checkpoint.write(tmp_path, scorer.snapshot())
    saved = scorer.snapshot()
    again = TrafficState.restore(tmp_path, Model.load(), Policy()).snapshot()
    assert again.about == saved.about
    assert again.arrays.keys() == saved.arrays.keys()
    assert [
        name for name, array in saved.arrays.items() if array.tobytes() != again.arrays[name].tobytes()
    ] == []


def test_a_checkpoint_is_written_only_when_something_has_changed(tmp_path):
    scorer = fresh()
    writer = checkpoint.FileCheckpoints(tmp_path)
    path = tmp_path / checkpoint.FILE_NAME
    scorer.score(tunnel("earlier.com"))
    writer.write(scorer.snapshot())
    path.write_bytes(b"left alone")
    scorer.flush()
    writer.write(scorer.snapshot())
    assert path.read_bytes() == b"left alone"
    scorer.score(tunnel("a.leak.com"))
    writer.write(scorer.snapshot())
    assert len(TrafficState.restore(tmp_path, Model.load(), Policy()).pipeline.cases.all()) == 2
    path.unlink()
    writer.write(scorer.snapshot())
    assert path.exists()
    assert writer.periods == 1


def test_a_large_checkpoint_is_written_less_often(tmp_path):
    writer = checkpoint.FileCheckpoints(tmp_path)
    noise = np.random.default_rng(0).bytes(15_000_000)
    writer.write(checkpoint.take({}, {"table": np.frombuffer(noise, np.uint8)}))
    assert writer.periods == pytest.approx(1.5, abs=0.01)
