"""A backup holds the queries of cases, and a restored archive says what it lacks."""

import time

from exfilwatch.appliance.archive import files
from exfilwatch.appliance.archive.keeping import backup
from exfilwatch.appliance.archive.keeping.case_queries import CaseQueries, Finder
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.sensor.batch import Query
from support.archive import archived, fill, hunted
from support.service import append, stepped, tunnel_names

CASES = {"one": Search.of("leak.com")}


def test_a_restored_service_has_each_query_of_a_case_once(tmp_path):
    log = tmp_path / "dns.csv"
    sent = tunnel_names("leak.com")
    append(log, [*sent, "www.example.com"], start=time.time() - 60)
    with stepped(tmp_path, follow=[log]) as service:
        service.wait(lambda: [case.queries for case in service.cases()] == [30])
        service.service.archiving.keeper.writer.flush()
        said = service.shell("backup", tmp_path / "copy")
    assert "leaves out the rest of the archive" in said
    assert archived(tmp_path / "copy") == sent
    (warning,) = hunted(tmp_path / "copy").queries().coverage.warnings
    assert warning.startswith("The archive lacks 1 query")
    with stepped(tmp_path, state=tmp_path / "copy", follow=[log]) as restored:
        restored.await_scored(31)
        restored.stop()
    assert archived(tmp_path / "copy") == [*sent, "www.example.com"]


def test_what_cases_keep_past_retention_is_copied_and_damage_is_told(tmp_path):
    root = tmp_path / files.FOLDER
    fill(tmp_path, [Query(1e9 + hour * 3600, "10.0.0.1", f"{hour}.leak.com") for hour in range(3)])
    expired, damaged, _ = files.under(root)
    with Finder(root, CASES) as finder:
        CaseQueries(root, ArchiveSettings()).keep(expired, finder)
    files.delete(expired)
    damaged.path.write_bytes(b"cut")
    (tmp_path / "copy").mkdir()
    (fault,) = backup.copy(root, tmp_path / "copy" / files.FOLDER, CASES)
    assert fault.endswith("is damaged, and was left out")
    assert archived(tmp_path / "copy") == ["0.leak.com", "2.leak.com"]
