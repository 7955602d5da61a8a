"""Fellow victims and blocks, in the service."""

import gzip

from exfilwatch.appliance.store import audit, blocks
from exfilwatch.detector.cases.case import CaseEvent
from support.incident import KEY, carrying
from support.service import append, stepped

OTHER = "10.0.0.8"
DAY = 86_400
RELOADS = '[blocking]\nreload = ["true"]'


def test_a_second_host_with_an_idle_implant_is_in_the_case_and_prevents_no_block(shared, tmp_path):
    def implant(name):
        with gzip.open(shared / f"traffic/check/exfil/domainator-roguerobin-ps-{name}.tsv.gz", "rt") as file:
            return [line.split("\t")[2] for line in file if line.endswith("exfil\n")]

    log = tmp_path / "dns.csv"
    append(log, implant("upload-ssh-rsa4096-240229"), start=1.7e9)
    with stepped(tmp_path, RELOADS, follow=[log]) as service:
        case = service.await_case("anyconnect.stream")
        append(log, implant("idle-validation-241002"), OTHER, start=1.7e9 + DAY)
        service.wait(lambda: OTHER in service.await_case("anyconnect.stream").clients, "the second host")
        case = service.await_case("anyconnect.stream")
        lines = service.shell("block", case.merged_into or case.id).splitlines()
        assert [line for line in lines if not line.startswith("blocked ")] == []
        assert [line for line in lines if "anyconnect.stream" in line] != []


def test_many_fellows_prevent_no_block_but_a_visitor_does_until_an_admin_overrides(tmp_path):
    log = tmp_path / "dns.csv"
    for host in range(6):
        append(log, ["8152.t.shop.com"], f"10.0.1.{host}", start=1.7e9 + host)
    append(log, carrying(KEY, "t.shop.com"), start=1.7e9 + 60)
    with stepped(tmp_path, RELOADS, follow=[log]) as service:
        case = service.await_case("shop.com")
        service.wait(lambda: len(service.cases()[0].clients) == 7, "the fellows")
        assert service.shell("block", case.id, "--dry-run").startswith("would block t.shop.com")
        assert "10.0.1.5" in service.command("block", case.id, "--dry-run").stderr

        append(log, ["www.t.shop.com"], OTHER, start=1.7e9 + 200)
        service.wait(lambda: service.cases()[0].visitors == [OTHER], "the visitor")
        assert "an admin can override that" in service.command("block", case.id).stderr
        assert "\nwould block t.shop.com" in service.shell("block", case.id, "--force", "--dry-run")
        assert service.shell("block", "co.uk", "--force", "--dry-run").startswith("refused co.uk")
        assert "\nblocked t.shop.com" in service.shell("block", case.id, "--force")
        assert "refusal overridden" in [entry.action for entry in service.read(audit.latest, 5)]

        assert OTHER in service.command("block", "shop.com").stderr
        assert "public suffix" in service.command("block", "co.uk", "--force").stderr
        assert service.shell("block", "Evil[.]com").startswith("blocked evil.com")
        assert service.events(CaseEvent.BLOCKED)[-1].message.startswith("zone blocked: evil.com")
        assert service.command("unblock", ".").returncode == 2
        service.shell("unblock", "evil.com")
        assert [one.name for one in service.read(blocks.listed)] == ["t.shop.com"]
