import re

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.appliance.outputs import prose
from exfilwatch.appliance.outputs.base import BusyError, RefusedError
from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.store import events
from exfilwatch.detector.cases.case import CaseEvent, Notice
from exfilwatch.sensor import names
from support.outputs import CASE, NOW, event, opened
from support.receivers import TOKEN, http_receiver, mail_receiver, slack, teams

CONSOLE = "https://console.test"
LINK = f"{CONSOLE}/cases/{CASE.id}"
URLS = {
    "slack": f"https://hooks.slack.com/services/T1/B2/{TOKEN}",
    "teams": f"https://prod-1.westus.logic.azure.com/workflows/a1/triggers/manual/paths/invoke?sig={TOKEN}",
}
TRICKS = [
    b"<!channel>",
    b"@here",
    b"<at>ana</at>",
    b"[a](http://x.io)",
    b"<http://x.io|a>",
    b":b:",
    b"_a_*b*`",
]
HOSTILE = names.to_text(names.from_labels([*TRICKS, b"www", b"evil", b"com"]))


def alert(*domains, client="10.0.0.7"):
    case = event(domains=list(domains), clients=[client]).case
    return Message([events.unstored(Notice(CaseEvent.OPENED, NOW, case))], CONSOLE)


def assert_inert(text):
    """With the one link taken out, nothing is left that could be a link, a mention or markup."""
    text = text.replace(f"[Open in the console]({LINK})", "").replace(LINK, "")
    assert not re.search(r"[<>@&*_`~|/#!]|\]\(|:\S*:", text.replace("[:]", ""))
    assert not re.search(r"\w\.[A-Za-z]|\d\.\d+\.\d", text)


@pytest.fixture(params=["slack", "teams"])
def chat(request, monkeypatch):
    """An output with a real URL, whose every request goes to a stand-in on loopback instead."""
    send = requests.Session.send
    with http_receiver({"slack": slack, "teams": teams}[request.param]) as server:

        def to_loopback(session, prepared, **options):
            prepared.url = server.url + prepared.path_url
            return send(session, prepared, **options | {"proxies": {}})

        monkeypatch.setattr(requests.Session, "send", to_loopback)
        yield opened(kind=request.param, url=URLS[request.param]), server


def test_chat_gets_a_link_to_the_case_and_names_as_text(chat):
    output, server = chat
    output.send([alert("tunnel.test", HOSTILE)])
    [attachment] = server.taken[0]["attachments"]
    if "content" in attachment:
        assert "entities" not in attachment["content"]["msteams"]
        title, text = (block["text"] for block in attachment["content"]["body"])
        assert f"]({LINK})" in text
    else:
        title = attachment["title"]
        text = attachment["text"]
        assert LINK in text.splitlines()
    assert title == "exfilwatch: case opened (high)"
    assert "10[.]0[.]0[.]7 to tunnel[.]test" in text
    assert "www[.]evil[.]com" in text
    assert "T1048.003" in text
    assert_inert(text)


@pytest.mark.parametrize(
    ("status", "kind"), [(400, RefusedError), (429, BusyError), (404, OSError), (307, OSError)]
)
def test_a_chats_failure_is_told_by_its_status_with_no_secret(chat, status, kind, caplog):
    output, server = chat
    server.status = status
    with pytest.raises(OSError, match=f"^the server answered HTTP {status}$") as failure:
        output.send([alert("tunnel.test")])
    assert type(failure.value) is kind
    assert len(server.requests) == 1
    assert TOKEN not in caplog.text


def test_mail_is_plain_text_with_one_link():
    with mail_receiver() as server:
        opened(kind="email", url=server.url).send([alert(HOSTILE)])
    [mail] = server.taken
    assert mail["To"] == "soc@example.test"
    assert mail["Subject"] == "exfilwatch: case opened (high)"
    assert mail.get_content_type() == "text/plain"
    assert LINK in mail.get_content().splitlines()
    assert_inert(mail.get_content())


@pytest.mark.parametrize(
    ("verb", "code", "kind"),
    [(b"DATA", 554, RefusedError), (b"RCPT", 550, RefusedError), (b"DATA", 451, OSError)],
)
def test_mail_is_refused_for_good_only_by_a_permanent_reply(verb, code, kind):
    with mail_receiver() as server:
        server.codes[verb] = code
        with pytest.raises(OSError, match=f"SMTP {code}") as failure:
            opened(kind="email", url=server.url).send([alert("tunnel.test")])
    assert type(failure.value) is kind


hostile_names = st.lists(
    st.binary(min_size=1, max_size=40) | st.sampled_from(TRICKS), min_size=1, max_size=5
).map(lambda labels: names.to_text(names.from_labels(labels)))


@given(hostile_names, hostile_names | st.text() | st.ip_addresses().map(str), st.booleans())
def test_no_bytes_in_a_name_make_a_link_or_a_mention_or_push_out_ours(domain, client, is_markdown):
    text = prose.body(alert(domain, domain + ".com", client=client), is_markdown)
    assert LINK in text
    assert len(text) <= prose.LONGEST
    assert_inert(text)


def test_a_sentence_keeps_its_words_and_numbers():
    sentence = "recall fell to 0.82 (from 97.5%); it's 1,400 queries, from a.test, mostly."
    assert prose.inert_sentence(sentence) == sentence.replace("a.test", "a[.]test")
