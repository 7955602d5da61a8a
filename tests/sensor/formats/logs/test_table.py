import pytest

from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED, Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.cells.columns import MAX_ROWS
from support.logs import START, qnames, queries, read

CLEAN = "ts,client,qname,qtype,label\n1700000000.5,10.0.0.1,a.example.com,16,exfil\n"
ROW = Query(1700000000.5, "10.0.0.1", "a.example.com", 16, "", EXFIL)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper().replace("A.EXAMPLE.COM", "a.example.com."),
        *(CLEAN.replace(",", separator) for separator in ("\t", ";", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n,,,,\n", ",,\n")),
        "sep=,\nQueries by client, March\n\n" + CLEAN,
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace("16,exfil", "16.0,True"),
        CLEAN.replace("10.0.0.1", "10.0.0.1:5353"),
        '"Label","Query Name","x","Client IP",qtype,Timestamp\n'
        '1,"a.example.com","a,""b""",10.0.0.1,txt,1700000000500',
        'ts,note,client,qname,qtype,label\n1700000000.5,"one\n\ntwo, three",10.0.0.1,a.example.com,16,1\n',
        'ts\tnote\tclient\tqname\tqtype\tlabel\n1700000000.5\t"a\tb"\t10.0.0.1\ta.example.com\t16\t1\n',
        "time,ts,client,qname,qtype,label\nnoon,1700000000.5,10.0.0.1,a.example.com,TYPE16,yes\n",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(text):
    batch, tally = read(text)
    assert list(batch.to_queries()) == [ROW]
    assert not tally.warnings


def test_only_time_client_and_name_are_needed():
    assert queries("qname,ts,client,server\n.,5,Laptop-7,::1\n") == [Query(5, "laptop-7", ".", 0, "::1")]


def test_the_queries_file_of_replay_reads_back():
    text = "ts,client,qname,qtype,score,length\n1,::1,\\061cmd.example,1,0.5,9\n"
    text += '2,::1,"a,\\""b.example",1,0.1,9\n'
    assert qnames(text) == ["=cmd.example", 'a,\\"b.example']


@pytest.mark.parametrize("separator", [b"\t", b","])
def test_raw_quotes_and_high_bytes_in_names_swallow_nothing(separator):
    rows = [b"ts,client,qname,label", b'1,h,"a.example,0', b"2,h,caf\xe9.example,0", b'3,h,b.example",0']
    assert qnames(b"\n".join(rows).replace(b",", separator)) == [
        '\\"a.example',
        "caf\\233.example",
        'b.example\\"',
    ]


def test_a_bad_row_that_is_not_utf_8_costs_only_itself():
    batch, tally = read(b"ts,client,qname\n1,h,a\n2,h,caf\xe9,x\n3,h,b\n")
    assert [query.qname for query in batch.to_queries()] == ["a", "b"]
    assert tally.skipped == {"more cells than the header": 1}


def test_a_quoted_cell_may_have_spaces_around_it():
    assert qnames('ts,client,qname\n1 , h , "a,b" \n') == ["a,b"]


def test_an_unknown_label_or_type_keeps_the_row_and_warns():
    batch, tally = read("ts,client,qname,qtype,label\n1,h,a,A,benign\n2,h,b,WHAT,maybe\n3,h,c,,\n")
    assert batch.label.tolist() == [BENIGN, UNLABELLED, UNLABELLED]
    assert batch.qtype.tolist() == [1, 0, 0]
    assert "line 3: 'WHAT'" in tally.warnings[0]
    assert "line 3: 'maybe'" in tally.warnings[1]


def test_bad_rows_are_counted_by_reason():
    batch, tally = read(
        "ts,client,qname\n1,h,ok\nnan,h,a\n2,,a\n3,h,\n4,h,a..b\n5,h,a,b\nts,client,qname\n6,h,ok\n"
    )
    reasons = [
        "unreadable time",
        "no client",
        "no query name",
        "not a domain name",
        "more cells than the header",
    ]
    assert len(batch) == 2
    assert tally.skipped == dict.fromkeys([*reasons, "header or title"], 1)
    assert "line 3: unreadable time ('nan')" in tally.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\nts,client,qname\n\n1,h,a..b\nx,h,a\n", r"line 4: not a domain name \('a..b'\)"),
        ("ts,host,qname\n1,h,a\n", "line 1: the table has no column named client"),
        ("ts,client,qname,QNAME\n1,h,a,b\n", "two columns are named qname"),
        ("ts,client,qname\n1.70E+09,h,a\n", "line 2: time rounded by a spreadsheet"),
        ("ts,client,qname\n01/02/2024 10:00,h,a\n", "line 2: '01/02/2024 10:00' .* --date-order"),
    ],
)
def test_an_unusable_table_is_refused_with_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("rows", "warning"), [("", "no rows"), ("45244.92,h,a\n", "spreadsheet's day numbers")]
)
def test_a_doubtful_table_warns(rows, warning):
    assert warning in read("ts,client,qname\n" + rows)[1].warnings[0]


def test_many_distinct_clients_keep_their_rows():
    clients = [f"10.{n // 250}.0.{n % 250}" for n in range(5000)] * 2
    text = "ts,client,qname\n" + "".join(f"{n},{client},a\n" for n, client in enumerate(clients))
    assert [query.client for query in queries(text)] == clients


@pytest.mark.parametrize("header", ["_time,src,domain", "time,src_ip,DNS.query"])
def test_the_headings_of_a_siem_are_read(header):
    assert queries(f"{header}\n5,h,a\n") == [Query(5, "h", "a", 0)]


def test_a_serial_date_is_a_date_and_seconds_from_zero_stay_seconds():
    assert queries("ts,client,qname\n45244.92592593,h,a\n")[0].ts == START
    assert queries("ts,client,qname\n45244.96759259,h,a\n", timezone="Europe/Berlin")[0].ts == START
    assert [query.ts for query in queries("ts,client,qname\n0,h,a\n45244,h,a\n")] == [0, 45244]


def test_a_refusal_lists_the_columns_and_the_flag_that_maps_them():
    text = "time,Asking host,qname\n5,h,a\n"
    message = r"client \(or client_ip, .*It has: time, Asking host, qname.* --field client=NAME$"
    with pytest.raises(InputError, match=message):
        read(text)
    assert queries(text, fields={"client": "Asking host"}) == [Query(5, "h", "a", 0)]


def test_a_row_with_a_line_break_is_whole_wherever_a_piece_of_lines_ends():
    head = b"ts,note,client,qname\n" + b"\n" * 5000  # so the rows are in one chunk
    for shift in (b"", b"\n"):
        batch, tally = read(head + shift + b'1,"a\nb",h,a\n' * (MAX_ROWS // 2))
        assert len(batch) == MAX_ROWS // 2
        assert tally.skipped == {}
