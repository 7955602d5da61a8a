"""`exfilwatch run` as an operator meets it."""

import stat
import time
import urllib.error
import urllib.request

import pytest

from exfilwatch.appliance.store import audit
from support.resolvers import free_port
from support.service import append, exfilwatch, running, stepped, tunnel_names


def health(service):
    try:
        return urllib.request.urlopen(f"{service.url}/healthz", timeout=60).status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with stepped(folder, "checkpoint_seconds = 5", follow=[folder / "dns.csv"]) as started:
        started.followed = folder / "dns.csv"
        yield started


def leak(service, domain, client="10.0.0.7", names=None):
    """Returns once the queries are scored."""
    names = names or tunnel_names(domain)
    before = service.status().counts.get("scored", 0)
    append(service.followed, names, client)
    service.await_scored(before + len(names))


def test_a_new_installation_is_warming_up_and_opens_cases(service):
    leak(service, "leak.com")
    service.wait(lambda: service.await_case("leak.com").queries == 30)
    (case,) = service.listed("cases", "--domain", "x.leak.com")
    assert (case["clients"], case["queries"], case["verdict"]) == (["10.0.0.7"], 30, None)
    assert case["opened"].endswith("+00:00")
    assert case["reasons"]
    assert case["bytes"]
    assert case["score"] > 0.5
    assert f"{case['id']}  (open, no label)" in service.shell("cases", "--waiting")
    assert "warming up" in service.shell("status")
    (status,) = service.listed("status")
    assert status["running"]
    assert status["sources"][0]["queries"] >= 30
    assert health(service) == 200


def test_the_first_start_audits_only_what_differs_from_the_defaults(service):
    changes = [one.detail for one in service.read(audit.latest, 100) if one.action == "setting changed"]
    assert sorted(one.partition(":")[0] for one in changes) == ["checkpoint_seconds", "follow", "listen"]
    assert "checkpoint_seconds: from 300 to 5" in changes


def test_files_are_private(service):
    service.wait((service.state / "checkpoint.zip").exists)
    open_to_others = [
        path.name
        for path in [service.state, *service.state.glob("[!.]*")]
        if stat.S_IMODE(path.stat().st_mode) & 0o077 and path.suffix != ".rpz"  # the resolver reads that
    ]
    assert open_to_others == []


@pytest.mark.process
def test_a_second_instance_is_refused(service):
    second = exfilwatch("run", "--state", service.state, "--listen", "127.0.0.1:0")
    assert second.returncode == 2
    assert (
        second.stderr == f"exfilwatch: {service.state}: another exfilwatch is running on this state folder\n"
    )
    leak(service, "undisturbed.com")
    service.await_case("undisturbed.com")


@pytest.mark.process
def test_a_port_in_use_is_refused(service, tmp_path):
    address = service.url.removeprefix("http://")
    second = exfilwatch("run", "--state", tmp_path, "--listen", address)
    assert second.returncode == 2
    assert second.stderr == f"exfilwatch: {address}: can't listen there: Address already in use\n"


def test_labels_are_narrowed_and_corrected_from_the_shell(service):
    leak(service, "sharedtarvick.com", "10.0.0.1", tunnel_names("a.sharedtarvick.com"))
    leak(service, "sharedtarvick.com", "10.0.0.2", tunnel_names("b.sharedtarvick.com"))
    service.wait(lambda: service.await_case("sharedtarvick.com").queries == 60)
    case = service.await_case("sharedtarvick.com")
    service.shell("label", case.id, "benign", "--client", "10.0.0.2", "--zone", "b.sharedtarvick.com")
    number = service.shell("label", case.id, "unsure").split()[1].rstrip(":")
    service.step()
    leak(service, "sharedtarvick.com", "10.0.0.2", tunnel_names("b.sharedtarvick.com", 60)[30:])
    quiet = service.wait(lambda: service.status().counts.get("flagged but like a benign label"))
    refused = service.command("label", case.id, "exfil")
    assert refused.returncode == 2
    assert f"in label {number}" in refused.stderr
    assert "--replaces" in refused.stderr
    service.shell("label", case.id, "exfil", "--replaces", number)
    assert service.listed("cases", "--domain", "sharedtarvick.com")[0]["verdict"] == "exfil"
    service.step()
    leak(service, "sharedtarvick.com", "10.0.0.2", tunnel_names("b.sharedtarvick.com", 90)[60:])
    service.wait(lambda: service.await_case("sharedtarvick.com").queries == 90)  # exfil wins
    assert service.status().counts["flagged but like a benign label"] == quiet


def test_the_allow_list_is_changed_while_it_runs(service):
    service.shell("allow", "vendor.com", "--reason", "telemetry")
    (entry,) = [one for one in service.listed("allow") if one["entry"] == "vendor.com"]
    assert entry["reason"] == "telemetry"
    service.step()
    leak(service, "vendor.com")
    assert service.status().counts["flagged but allow-listed"] > 0
    assert not [case for case in service.cases() if "vendor.com" in case.domains]
    service.shell("allow", "vendor.com", "--remove")
    service.step()
    leak(service, "vendor.com", names=tunnel_names("more.vendor.com"))
    service.await_case("vendor.com")


def test_retraining_with_too_few_labels_says_what_it_needs(service):
    assert "more label" in service.shell("models", "retrain")
    refused = service.command("models", "rollback")
    assert refused.returncode == 2
    assert "none to roll back to" in refused.stderr


def test_a_backup_of_a_running_service_is_a_state_folder(service, tmp_path):
    leak(service, "kept.com")
    case = service.await_case("kept.com")
    service.shell("backup", tmp_path / "copy")
    assert "exists already" in service.command("backup", tmp_path / "copy").stderr
    with stepped(tmp_path, state=tmp_path / "copy") as restored:
        assert restored.await_case("kept.com").id == case.id


def test_silence_fails_the_health_check(tmp_path):
    log = tmp_path / "dns.csv"
    with stepped(tmp_path, "silence_seconds = 60", follow=[log]) as service:
        service.step(59)
        assert health(service) == 200
        service.step(2)
        assert health(service) == 503
        assert service.status().problems[0].startswith(f"{log}: no query for")
        assert service.command("status").returncode == 1
        append(log, ["example.com"])
        service.wait(lambda: health(service) == 200)


@pytest.mark.process
def test_a_clean_stop_loses_nothing(tmp_path):
    log = tmp_path / "dns.csv"
    settings = 'follow = ["dns.csv"]\n'
    with running(tmp_path, settings=settings) as service:
        assert health(service) == 200
        append(log, tunnel_names("leak47.com", 2))
        read = len(log.read_text().splitlines()) - 1
        service.await_scored(read)
        assert service.stop() == 0
        assert service.status().stopped
        assert not service.cases()
    append(log, tunnel_names("leak47.com", 20)[2:], start=time.time() + 60)
    secret = f"http://127.0.0.1:{free_port()}/hunter2"
    with running(
        tmp_path, settings=f'{settings}daily_reviews = 3\n[outputs]\nwebhook = "{secret}"'
    ) as service:
        service.wait(lambda: service.await_case("leak47.com").queries == 20)
        service.await_scored(read + 18)
        assert service.status().counts["scored"] == read + 18
        changes = [one.detail for one in service.read(audit.latest, 100) if one.action == "setting changed"]
        assert set(changes[:2]) == {"daily_reviews: from 10 to 3", "outputs.webhook"}
        assert "hunter2" not in "".join(changes) + service.log()
