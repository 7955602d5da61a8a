import json
from dataclasses import replace

from exfilwatch.appliance.store import cases
from exfilwatch.appliance.store.database import Database
from support.service import stepped
from support.stored import case_and_evidence


def test_a_closed_case_waits_until_it_is_labelled_as_in_to_do(tmp_path):
    case, evidence = case_and_evidence()
    with stepped(tmp_path) as service:
        with Database.open(service.state).writing() as connection:
            cases.save(connection, replace(case, state="closed"), evidence)
        assert json.loads(service.command("status", "--json").stdout)["cases_waiting"] == 1
        assert len(service.listed("cases", "--waiting")) == 1
