"""Models and labels leave one site, and enter another."""

import numpy as np
import pytest

from exfilwatch.appliance.store import audit, cases, labels
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.forest import NODE, Forest
from support import commands
from support.service import stepped
from support.stored import case_and_evidence
from support.traffic import starter


def test_exported_labels_are_read_by_evaluate_and_train(tmp_path):
    database = Database.create(tmp_path)
    with database.writing() as connection:
        case = cases.save(connection, *case_and_evidence())
        labels.add(connection, case.id, "exfil", "ana", clients=["10.0.0.1"])
    database.close()
    warned = commands.run("label", case.id, "benign", "--state", tmp_path)
    assert "ana labelled some of the same traffic exfil" in warned.stderr
    assert "label 1: exfil" in commands.run("labels", "--state", tmp_path).stdout
    table = tmp_path / "labels.csv"
    assert "32 queries of 2 labels" in commands.run("labels", "--state", tmp_path, "--out", table).stderr
    assert table.read_text().count(",exfil") == 16
    assert commands.run("evaluate", table).returncode == 0
    assert commands.run("train", table, "--no-base", "--out", tmp_path / "own.model").returncode == 0
    assert Model.load(tmp_path / "own.model").about["files"] == ["labels.csv"]


@pytest.mark.process
def test_a_model_moves_to_another_site_only_through_the_gate(tmp_path):
    moved = tmp_path / "moved.model"
    blind = tmp_path / "blind.model"
    blind.write_bytes(starter().refitted(Forest(np.zeros(1, NODE), np.zeros(1, np.uint32))).to_bytes())
    with stepped(tmp_path / "one") as service:
        service.shell("models", "export", moved)
    with stepped(tmp_path / "other") as service:
        refused = service.command("models", "import", blind)
        assert refused.returncode == 2
        assert "version 2 failed the gate: " in refused.stderr
        assert (
            service.shell("models", "import", moved)
            == "version 3 passed the gate, and is the current model\n"
        )
        assert service.service.current_model()[0].checksum == Model.load(moved).checksum
        assert service.shell("models", "rollback") == "version 1 is the current model\n"
        service.shell("models", "rollback", "--to", 3)
        assert [event.message for event in service.events("model rolled back")] == [
            "version 1 replaced version 3"
        ]
        assert [event.message for event in service.events("model restored")] == [
            "version 3 replaced version 1"
        ]
        done = [one.action for one in service.read(audit.latest, 100)]
        assert done.count("model rolled back") == 1
        assert done.count("model restored") == 1
