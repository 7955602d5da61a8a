"""A site that had retrained the release's shipped model gains from the next one."""

import pytest

from exfilwatch.appliance.store import models, schema
from exfilwatch.detector.model.file import shipped
from support.service import stepped


@pytest.fixture
def state(released, database):
    """The fixture's first model is a small one, in whose place this puts the one that shipped."""
    first = (released / "shipped.model").read_bytes()
    with database.writing() as connection:
        is_first = schema.versions.c.number == 1
        connection.execute(schema.versions.update().where(is_first).values(model=first))
    return released / "state"


@pytest.mark.process
def test_its_labels_go_onto_the_new_model_and_through_the_gate(released, state):
    with stepped(released, state=state) as service:
        service.wait(lambda: service.read(models.versions)[-1].base == "shipped")
        upgraded = service.read(models.versions)[-1]
        assert upgraded.objections == []
        assert upgraded.figures
        assert service.read(models.current) == upgraded
        assert service.service.current_model()[0].trigrams.tobytes() == shipped().trigrams.tobytes()
    with stepped(released, state=state) as service:
        service.step()
        assert service.status().standing != "training"
        assert service.read(models.versions)[-1] == upgraded


def test_a_site_on_the_shipped_model_simply_gets_the_new_one(released, state, database):
    with database.writing() as connection:
        models.set_current(connection, 1)
    with stepped(released, state=state) as service:
        service.wait(lambda: service.status().version > 2)
        assert service.service.current_model()[0].checksum == shipped().checksum
