import pytest

from exfilwatch.appliance.service.domain_context import DomainContext
from exfilwatch.appliance.store.context import History
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query


@pytest.mark.parametrize("domain", ["leak.com", "leak.co.uk", "leak.example", "corp.lan"])
def test_a_domain_has_its_own_history_also_under_an_unlisted_suffix(domain):
    others = [Query(100 + at, f"10.0.1.{at}", "printer") for at in range(5)]
    own = [Query(200 + at, f"10.0.0.{at}", f"www.{domain}") for at in range(2)]
    pipeline = Pipeline(Model.load())
    background = DomainContext()
    background.note(pipeline.process(Batch.from_queries(others + own)))
    background.note(pipeline.flush())
    assert background.histories([domain, "unseen.example"], pipeline) == [History(domain, 200, 2)]
