"""How real logs differ from the plainest form of their format."""

import json
import time

import pytest

from exfilwatch.sensor import hosts
from exfilwatch.sensor.errors import InputError
from support.logs import START, ZEEK_HEADER, made_up, qnames, queries, read, written

ISO = "2023-11-14T23:13:20+01:00"
BIND = "14-Nov-2023 22:13:20.000"
PACKET = "0294 PACKET  000002DAEC36D650 UDP"


def eve(dns, **fields):
    event = {"timestamp": ISO, "event_type": "dns", "src_ip": "10.0.0.1", "dest_port": 53, "dns": dns}
    return json.dumps(event | fields) + "\n"


def windows(name, date="14/11/2023 22:13:20", what="Rcv 10.0.0.1   d07e   Q"):
    return f"{date} {PACKET} {what} [0001   D   NOERROR] A      {name}\r\n"


@pytest.mark.parametrize(
    "line",
    [
        f"{BIND} client 10.0.0.1#4000: query: a.example IN A +",
        f"{BIND} queries: info: client @0x7f 10.0.0.1#4000 (a): view lan: query: a.example IN A -E(0)K",
        f"{ISO} ns named[7]: client 10.0.0.1#1/key k (a): query: a.example IN A +S (::1) [ECS ::/0/0]",
        f"[{START}] unbound[7:0] query: 10.0.0.1 a.example. A IN",
        f"{ISO} ns unbound: [7:1f] info: 10.0.0.1 a.example. A IN",
        f"{ISO} gw dnsmasq[7]: 12 10.0.0.1/4000 query[A] a.example from 10.0.0.1",
        f"{ISO} gw dnsmasq[7]: UDP 12 10.0.0.1/4000 query[type=1] a.example from 10.0.0.1",
        f"<30>1 {ISO} gw dnsmasq 7 - - query[A] a.example from 10.0.0.1",
        f'<13>1 {ISO} gw dnsmasq - - [timeQuality tzKnown="1"] query[A] a.example from 10.0.0.1',
        "Tue Nov 14 22:13:20 2023 daemon.info dnsmasq[1]: auth[A] a.example from 10.0.0.1",
        f'{{"ts":"{ISO}","id_orig_h":"10.0.0.1","id_resp_p":53.0,"query":"a.example","qtype":1}}',
        f'{{"ts":{START}000,"id":{{"orig_h":"10.0.0.1","resp_p":53}},"query":"a.example","qtype_name":"A"}}',
        f"#fields\tquery\tsite\tqtype\tid_orig_h\tts\na.example\tx\t1\t10.0.0.1\t{START}",
        eve({"type": "query", "rrname": "a.example", "rrtype": "A"}),
        eve(
            {
                "version": 3,
                "type": "request",
                "opcode": 0,
                "queries": [{"rrname": "a.example", "rrtype": "A"}],
            }
        ),
        f"{ISO} ids suricata[7]: " + eve({"type": "query", "rrname": "a.example", "rrtype": "A"}),
        windows("(1)a(7)example(0)"),
        windows("(1)a(7)example(0)", "2023/11/14 22:13:20"),
        windows("(9)a(7)example(0)"),
    ],
)
def test_lines_gain_and_lose_columns_by_version_and_option(line):
    assert [query[:4] for query in queries(line)] == [(START, "10.0.0.1", "a.example", 1)]


@pytest.mark.parametrize(
    "line",
    [
        f"{BIND} client @0x7f 10.0.0.1#4000 (a.example): query (cache) 'a.example/A/IN' denied",
        f"{BIND} client @0x7f 10.0.0.1#4000 (a.example): response: a.example IN A NOERROR 1 0 0 + (::1)",
        f"[{START}] unbound[7:0] info: 10.0.0.1 a.example. A IN NOERROR 0.000000 1 45",
        f"[{START}] unbound[7:0] info: resolving a.example. A IN",
        f"{ISO} gw dnsmasq[7]: forwarded a.example to 10.0.0.53",
        f"{ISO} gw dnsmasq[7]: reply a.example is dnsmasq[7]: query[A] forged.example from 10.0.0.9",
        ZEEK_HEADER + f"{START}\t10.0.0.1\t10.0.0.53\t53\ta.example\t-",
        eve({"type": "answer", "rrname": "a.example"}),
        eve({"type": "request", "opcode": 5, "queries": [{"rrname": "a.example"}]}),
        eve({"type": "query", "rrname": "a.local"}, dest_port=5353),
        eve({"type": "query", "rrname": "a.example"}, event_type="alert"),
        windows("(1)a(0)", what="Rcv 10.0.0.1   d07e   U"),
    ],
)
def test_a_log_without_client_queries_says_so(line):
    batch, tally = read(line)
    assert len(batch) == 0
    assert tally.skipped.total() == tally.records > 0
    assert tally.warnings[0].startswith("in.log: no client queries in this ")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (ZEEK_HEADER + "1\t::1\t::2\t53\tcaf\\xe9\\\\.example\t1", r"caf\233\\.example"),
        (ZEEK_HEADER + "1\t::1\t::2\t53\t(empty)\t2", "."),
        (ZEEK_HEADER + "1\t::1\t::2\t53\t.a..example\t1", r"\.a\..example"),
        (
            b'{"ts":1,"id.orig_h":"::1","query":"caf\xe9\\\\xff\\u0001.example","qtype":1}',
            r"caf\233\255\001.example",
        ),
        (f"{BIND} client ::1#1 (x): query: caf\\233\\.a.example IN A +", r"caf\233\.a.example"),
        (f"[{START}] unbound[7:0] info: ::1 caf?.example. A IN", "caf?.example"),
        (
            f"{ISO} dnsmasq[7]: query[A] a\\1 from 10.9.9.9 b.example from ::1",
            r"a\\1\032from\03210.9.9.9\032b.example",
        ),
        (windows("(6)a.(1)b(7)example(0)"), r"a\.\(1\)b.example"),
        (windows("(0)"), "."),
    ],
)
def test_names_are_bytes_in_each_formats_own_escapes(line, name):
    assert qnames(line) == [name]


def test_zeek_counts_other_ports_and_rows_with_no_query():
    rows = [
        ("137", "WPAD", "32"),
        ("5353", "a.local", "12"),
        ("5355", "wpad", "1"),
        ("53", "-", "-"),
        ("53", "a", "1"),
    ]
    batch, tally = read(ZEEK_HEADER + "".join("\t".join(["1", "::1", "::2", *row]) + "\n" for row in rows))
    assert len(batch) == 1
    assert tally.skipped == {
        "not port 53": 3,
        "no query name": 1,
        "header or title": 2,
    }


def test_zeek_follows_a_change_of_fields():
    second = "#fields\tquery\tqtype\tts\tid.orig_h\nb\t1\t2\t::1\n"
    assert qnames(ZEEK_HEADER + "1\t::1\t::2\t53\ta\t1\n" + second) == ["a", "b"]


def test_a_record_cut_off_never_ends_the_stream():
    line = eve({"type": "query", "rrname": "a", "rrtype": "A"})
    batch, tally = read(line + line[:-12] + "\n" + line)
    assert len(batch) == 2
    assert "line 2: not a JSON object" in tally.warnings[0]


def test_a_name_that_dnsmasq_withholds_becomes_a_stray():
    batch, tally = read(f"{ISO} dnsmasq[7]: query[A] <name unprintable> from 10.0.0.1\n")
    (stray,) = batch.strays
    assert (stray["ts"], hosts.to_text(stray["client"], {}), stray["size"]) == (START, "10.0.0.1", 100)
    assert len(batch) == 0
    assert tally.skipped == {"name withheld by the log as unprintable": 1}


def test_the_first_query_settles_the_format_of_a_shared_syslog():
    lines = ["cron[1]: hello", "unbound[7]: [7:0] notice: init", "dnsmasq[7]: query[A] a from ::1"]
    assert qnames("".join(f"{ISO} gw {line}\n" for line in lines)) == ["a"]


def test_a_query_that_windows_forwards_counts_once():
    steps = [
        "Rcv 10.0.0.1 d07e   Q",
        "Snd 10.0.0.53 1111   Q",
        "Rcv 10.0.0.53 1111 R Q",
        "Snd 10.0.0.1 d07e R Q",
    ]
    assert [query.client for query in queries("".join(windows("(1)a(0)", what=step) for step in steps))] == [
        "10.0.0.1"
    ]


def test_an_ambiguous_windows_date_is_refused_until_the_order_is_given():
    line = windows("(1)a(0)", "11/10/2023 10:13:20 PM")
    with pytest.raises(InputError, match=r"line 1: '11/10/2023 10:13:20 PM' .*--date-order"):
        read(line)
    assert queries(line, date_order="mdy")[0].ts == START - 4 * 86_400


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("client 10.0.0.1#4000: query: a.example IN A +", "line 1: no time: set print-time yes"),
        (
            "#separator \\x09\n#fields\tts\tid.orig_h\n1\t::1\n",
            "line 3: no #fields line with a field named query",
        ),
    ],
)
def test_an_unusable_log_is_refused_with_line_and_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_name_that_unbound_cuts_shows_its_last_label_as_unknown_and_says_why():
    kept = ("x" * 63 + ".") * 3 + "y" * 50 + ".tun253."
    batch, tally = read(f"[{START}] unbound[7:0] info: ::1 {kept}& A IN\n")
    [query] = batch.to_queries()
    assert query.qname == kept + "???"
    assert len(query.qname) == 253
    assert "upgrade Unbound, or use dnstap" in tally.warnings[0]


def test_a_dot_inside_a_label_leaves_suricatas_query_its_domain():
    logged = ["data..dots.com", f"data..{'x' * 63}.long.com"]
    found = qnames("".join(eve({"type": "query", "rrname": name}) for name in logged))
    assert found == [r"data\..dots.com", rf"data\..{'x' * 63}.long.com"]


def test_binds_date_may_have_a_day_of_one_digit():
    assert queries("7-Nov-2023 22:13:20.000 client ::1#1: query: a IN A +")[0].ts == START - 7 * 86_400


def test_a_live_line_with_no_time_gets_that_of_its_arrival():
    line = '[INFO] 10.0.0.1:4000 - 7 "A IN a.example. udp 40 false 512" NOERROR qr 90 0.01s'
    before = time.time()
    assert before <= queries(line, live=True)[0].ts <= time.time()
    with pytest.raises(InputError, match=r"no time: .*kubectl logs --timestamps"):
        read(line)


def test_a_format_whose_times_are_utc_ignores_the_setting():
    assert queries(written("umbrella", made_up([0])), timezone="Asia/Tokyo")[0].ts == START
