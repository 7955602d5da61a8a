"""What `replay` says left, and who else it names."""

import stat

import pytest
from PIL import Image

from exfilwatch.appliance.incident import replayed as examining
from exfilwatch.appliance.incident.recorder import Recorder
from exfilwatch.detector.cases.case import Case
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query
from support.commands import refusal, replayed, run, spawn
from support.incident import KEY, SECRET, carrying
from support.traffic import HOST, START, ordinary, tunnel, write_table

OTHER = "10.9.0.2"


@pytest.fixture
def theft(tmp_path):
    sent = [Query(START + at, HOST, name) for at, name in enumerate(carrying(KEY, "t.leak.com"))]
    return write_table(tmp_path / "in.tsv", sent)


def test_a_key_is_critical_and_only_its_kind_and_size_are_told(theft, tmp_path):
    [case] = replayed(theft)
    assert case["severity"] == "critical"
    assert case["payloads"] == [
        {"kind": "private key", "bytes": len(KEY), "tool": None, "partial": False, "guess": False}
    ]
    done = run("replay", theft, "--report", tmp_path / "report.html")
    for text in (done.stdout, (tmp_path / "report.html").read_text()):
        assert f"private key, {len(KEY):,} bytes" in text
        assert "show responses" in text
        assert SECRET not in text
    assert KEY[:10].hex() not in (tmp_path / "report.html").read_text()


def test_many_cases_cost_bounded_effort_and_a_small_key_among_them_is_still_found(theft, tmp_path):
    others = [
        one
        for number in range(55)
        for one in tunnel(f"leak{number}.net", count=60, client=f"10.8.0.{number}")
    ]
    many = write_table(tmp_path / "many.tsv", sorted(others))
    done = run("replay", theft, many, "--json")
    assert "private key" in done.stdout
    assert "no payload was looked for in 6 larger cases" in done.stderr
    assert "no payload" not in run("replay", theft, many, "--extract", tmp_path / "out").stderr


def test_a_kilobyte_of_counters_is_at_most_medium(tmp_path):
    sent = [Query(START + at, HOST, f"{at}.7f3a9c.tarvick-sync.com", 16) for at in range(3000)]
    [case] = replayed(write_table(tmp_path / "in.tsv", sent))
    assert case["bytes"] > 1000
    assert case["severity"] in ("low", "medium")


def test_a_forwarders_copies_name_no_host_but_a_second_host_at_the_same_moment_is_named(tmp_path):
    sent = tunnel("leak.com")
    relayed = [one._replace(ts=one.ts + 0.01, client=one.server, server="9.9.9.9") for one in sent]
    pair = [Query(START + 100, host, "8152.leak.com") for host in (HOST, OTHER)]
    _, case, _ = examined(sorted(sent + relayed + pair))
    assert case.clients == [HOST, OTHER]
    assert case.visitors == []


def test_extracted_files_are_private_and_follow_no_link(theft, tmp_path):
    folder = tmp_path / "new" / "out"
    [case] = replayed(theft, "--extract", folder)
    [file] = folder.iterdir()
    assert file.name.startswith(f"{case['id']}-1-private-key.")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    precious = tmp_path / "precious"
    precious.write_text("mine")
    file.unlink()
    file.symlink_to(precious)
    replayed(theft, "--extract", folder)
    assert precious.read_text() == "mine"
    assert file.read_bytes() == KEY
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "is not a folder" in refusal("replay", theft, "--extract", precious)


def test_other_hosts_are_named_only_under_the_tunnels_zone(tmp_path):
    sent = [
        Query(START - 9000, OTHER, "8152.t.shop.com"),
        Query(START - 50, "10.9.0.3", "www.t.shop.com"),
        Query(START - 40, "10.9.0.4", "8152.cdn.shop.com"),
        *tunnel("t.shop.com"),
    ]
    table = write_table(tmp_path / "in.tsv", sent)
    [case] = replayed(table)
    assert case["zones"] == ["t.shop.com"]
    assert case["clients"] == [HOST, OTHER]
    assert case["visitors"] == ["10.9.0.3"]
    (tmp_path / "allow").write_text("10.9.0.0/24\n")
    [case] = replayed(table, "--allow-file", tmp_path / "allow")
    assert case["clients"] == [HOST]
    assert case["visitors"] == []


@pytest.mark.parametrize(("zone", "clients"), [("fbcdn.net", [HOST]), ("leak.net", [HOST, "10.0.0.8"])])
def test_the_users_of_a_whole_famous_domain_are_no_fellow_victims(tmp_path, zone, clients):
    user = Query(START - 3600, "10.0.0.8", f"scontent.fvie3-1.{zone}")
    [case] = replayed(write_table(tmp_path / "dns.tsv", [user, *tunnel(zone, count=100)]))
    assert case["clients"] == clients


def test_near_misses_go_to_standard_error_and_are_no_cases(tmp_path):
    sent = [one._replace(qtype=1) for one in tunnel("leak.com", count=300, length=12, gap=60)]
    [case] = replayed(write_table(tmp_path / "whole.tsv", sent))
    before = [one for one in sent if one.ts < Case.from_dict(case).opened]
    done = run("replay", "--json", write_table(tmp_path / "in.tsv", before))
    assert done.stdout == ""
    assert "Nearest misses" in done.stderr
    assert f"{HOST} to leak.com" in done.stderr


def recorded(sent, **limits):
    pipeline = Pipeline(Model.load())
    recorder = Recorder(pipeline.evidence, **limits)
    for scored in pipeline.run(Batch.from_queries(sent[at : at + 7]) for at in range(0, len(sent), 7)):
        recorder.add(scored)
    return pipeline, recorder


def examined(sent, **limits):
    pipeline, recorder = recorded(sent, **limits)
    [case] = pipeline.cases.all()
    return recorder, *examining.examine(case, recorder, pipeline)


def test_a_payload_outlasts_the_recent_queries_and_says_when_there_was_no_room():
    sent = [Query(START + at, HOST, name) for at, name in enumerate(carrying(KEY, "t.leak.com"))]
    sent += ordinary(START + 100, 100)
    recorder, _, [payload] = examined(sent, recent=20)
    assert payload.data == KEY
    assert recorder.dropped == 0
    recorder, _, [payload] = examined(sent, recent=20, older=8)
    assert payload.partial
    assert recorder.dropped > 0


def test_a_large_case_leaves_room_for_a_small_one_after_it():
    sent = tunnel("bulk.com", count=400, client=OTHER)
    sent += [Query(START + 500 + at, HOST, name) for at, name in enumerate(carrying(KEY, "t.leak.com"))]
    sent += ordinary(START + 600, 100)
    pipeline, recorder = recorded(sent, recent=20, older=100)
    _, small = pipeline.cases.all()
    _, [payload] = examining.examine(small, recorder, pipeline)
    assert payload.data == KEY
    assert recorder.dropped > 300


def test_a_stolen_ssh_key_of_the_public_traffic_is_critical(shared):
    [case] = replayed(
        shared / "traffic/check/exfil/domainator-symbiote-dnscat-upload-ssh-ed25519-240306.tsv.gz"
    )
    assert case["severity"] == "critical"
    assert case["payloads"][0]["kind"] == "private key"


def test_dnscat2s_image_comes_out_and_opens(shared, tmp_path):
    [case] = replayed((shared / "traffic/more/pcap/dnscat2-png.pcap.gz"), "--extract", tmp_path / "out")
    assert case["payloads"][0]["tool"] == "dnscat2"
    assert case["responses"]["NOERROR"] > 0
    [file] = (tmp_path / "out").glob("*.png")
    with Image.open(file) as image:
        assert len(image.tobytes()) > 0


@pytest.mark.parametrize(
    ("capture", "kind"),
    [
        ("hex-png.pcap.gz", "image"),
        ("hex-text.pcapng.gz", "text"),
        ("base32-shell.pcap.gz", "text"),
        ("three-hex-names.pcap.gz", "text"),
    ],
)
def test_the_other_public_captures_say_what_left(shared, capture, kind):
    cases = replayed(shared / f"traffic/more/pcap/{capture}")
    assert kind in [payload["kind"] for case in cases for payload in case["payloads"]]


@pytest.mark.quality
def test_other_malware_on_the_same_host_is_a_case_of_its_own(shared):
    cases = replayed(*sorted((shared / "traffic/raw").iterdir()))
    [symbiote] = [case for case in cases if "caixa.cx" in case["domains"]]
    assert "anyconnect.stream" not in symbiote["domains"]


@pytest.mark.process
def test_a_pipe_gives_up_its_payload_too(theft, tmp_path):
    done = spawn("replay", "-", "--extract", tmp_path / "out", input=theft.read_text())
    assert done.returncode == 0, done.stderr
    assert [file.read_bytes() for file in (tmp_path / "out").iterdir()] == [KEY]


def test_roguerobins_mark_for_a_kind_of_answer_is_no_zone(shared):
    [case] = replayed(shared / "traffic/raw/domainator-roguerobin.pcapng")
    assert "fortiweb.download" in case["domains"]
    assert case["zones"] == case["domains"]
