"""The hub's side of a search: it asks every site's sensors, and puts their replies together."""

import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from exfilwatch.appliance.archive.keeping.case_queries import Cases
from exfilwatch.appliance.archive.searching import relay
from exfilwatch.appliance.archive.searching.answers import Coverage, Reply
from exfilwatch.appliance.archive.searching.search import LAST_TIME, Question, when
from exfilwatch.appliance.archive.searching.statements import reply_schema
from exfilwatch.appliance.fleet.transport import heartbeats, searches, streams
from exfilwatch.appliance.fleet.transport.link import Link, LinkError
from exfilwatch.appliance.fleet.transport.searches import CaseList, Piece, Request
from exfilwatch.appliance.service.archiving import keeping_queries
from exfilwatch.appliance.store import status
from exfilwatch.appliance.store.database import Database
from exfilwatch.sensor.errors import ExfilwatchError

_PATIENCE = 20.0  # seconds for which a sensor that seems alive is waited for
_MOST_PIECES = 128  # from one site, for one question
_MOST_GAPS = 40  # sentences from one sensor
_CASES_SECONDS = 300.0  # between lists of cases; a case is days old before its queries would go
_LATER = 86_400.0  # seconds; a site whose archive begins so much later than another's is named

Sensors = Callable[[], list[status.Sensor]]
Pieces = dict[str, dict[str, list[Piece]]]  # by site and sensor


@contextmanager
def answering(
    folder: Path, link: Link, database: Database, sensors: Sensors, sites: Callable[[], list[str]]
) -> Iterator[None]:
    """`link` is new, and is closed at the end. `sites` gives all that ever sent a query."""
    site_searches = SiteSearches(link, sensors, sites)
    stopping = threading.Event()

    def send_case_lists() -> None:
        while not stopping.wait(_CASES_SECONDS):
            with suppress(ExfilwatchError):  # the status tells of the store and the link
                site_searches.send_cases(keeping_queries(database))

    with closing(link), relay.serving(folder, site_searches.ask):
        threading.Thread(target=send_case_lists, name="case lists", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()


class SiteSearches:
    def __init__(self, link: Link, sensors: Sensors, sites: Callable[[], list[str]]) -> None:
        self._link = link
        self._sensors = sensors
        self._sites = sites
        self._open: dict[str, Pieces] = {}  # by token
        self._heard = threading.Condition()
        link.listen(searches.REPLIES.format("*"), self._hear)

    def ask(self, question: Question) -> Reply:
        sensors = self._sensors()
        sites = sorted({*self._sites(), *(sensor.site for sensor in sensors)})
        asked = {site: search for site in sites if (search := question.search.at(site)) is not None}
        awaited = [one for one in sensors if one.site in asked and one.state in ("sending", "behind")]
        token = secrets.token_hex(16)
        pieces: Pieces = {site: {} for site in asked}

        def have_all_replied() -> bool:
            return all(_is_whole(pieces[one.site].get(one.name, [])) for one in awaited)

        with self._heard:
            self._open[token] = pieces
        try:
            for site, search in asked.items():
                self._say(site, Request(token, msgspec.structs.replace(question, search=search)))
            with self._heard:
                self._heard.wait_for(have_all_replied, _PATIENCE)
        except LinkError:
            pass  # every site is then named as silent
        finally:
            with self._heard:
                del self._open[token]
        return _joined(question, pieces, sensors)

    def send_cases(self, cases: Cases) -> None:
        """As many as fit in a message, the most urgent first."""
        for site in self._sites():
            chosen = {}
            size = 0
            for case_id, search in cases.items():
                if own := search.at(site):
                    size += len(msgspec.msgpack.encode([case_id, own]))
                    if size < searches.PIECE_BYTES:
                        chosen[case_id] = own
            self._say(site, CaseList(chosen))

    def _say(self, site: str, message: Request | CaseList) -> None:
        self._link.say(searches.REQUESTS.format(site), msgspec.msgpack.encode(message))

    def _hear(self, subject: str, data: bytes) -> None:
        with suppress(msgspec.DecodeError), self._heard:
            piece = msgspec.msgpack.decode(data, type=Piece)
            of_site = self._open.get(piece.token, {}).get(streams.site_of(subject))
            if of_site is not None and sum(map(len, of_site.values())) < _MOST_PIECES:
                of_site.setdefault(piece.sensor, []).append(piece)
                self._heard.notify_all()


def _is_whole(pieces: list[Piece]) -> bool:
    return bool(pieces) and all(
        one.number == at and one.count == len(pieces) for at, one in enumerate(pieces)
    )


def _replies(question: Question, of_site: dict[str, list[Piece]]) -> Iterator[tuple[str, Reply]]:
    """By sensor. One that makes no sense counts as none, so that no site can spoil the others' answers."""
    for sensor, pieces in of_site.items():
        if not _is_whole(pieces):
            continue
        with suppress(ValueError):
            reply = relay.from_bytes(b"".join(piece.data for piece in pieces))
            ends = _known([reply.coverage.oldest, reply.coverage.newest])
            is_expected = reply.table is None or reply.table.schema == reply_schema(question.kind)
            if is_expected and all(0 <= end <= LAST_TIME for end in ends):
                yield sensor, reply


def _joined(question: Question, pieces: Pieces, sensors: list[status.Sensor]) -> Reply:
    tables = []
    gaps = []
    coverages: list[tuple[str, Coverage]] = []
    for site, of_site in pieces.items():
        replies = dict(_replies(question, of_site))
        for table, coverage in replies.values():
            coverages.append((site, coverage))
            gaps += [f"Site {site}: {heartbeats.plain(gap)}" for gap in coverage.gaps[:_MOST_GAPS]]
            if table is not None:
                tables.append(_at_site(table, site))
        if replies:
            silent = (one.name for one in sensors if one.site == site and one.name not in replies)
            gaps += [f"Site {site}: its sensor {name} did not answer." for name in silent]
    oldest = min(_known(coverage.oldest for _, coverage in coverages), default=None)
    newest = max(_known(coverage.newest for _, coverage in coverages), default=None)
    wanted = max(oldest or 0, question.search.since or 0)
    for site, coverage in coverages:
        if coverage.oldest is not None and coverage.oldest > wanted + _LATER:
            gaps.append(f"Site {site}: The archive goes back only to {when(coverage.oldest)}.")
    answered = tuple(dict.fromkeys(site for site, _ in coverages))
    silent_sites = tuple(site for site in pieces if site not in answered)
    joined = pa.concat_tables(tables) if tables else None
    return Reply(joined, Coverage(oldest, newest, tuple(gaps), answered, silent_sites))


def _known(times: Iterable[float | None]) -> list[float]:
    return [time for time in times if time is not None]


def _at_site(table: pa.Table, site: str) -> pa.Table:
    """Clients get their site, and no text from a sensor reaches a terminal with control codes in it."""
    for at, name in enumerate(table.column_names):
        if table[name].type == pa.string():
            texts = pc.replace_substring_regex(table[name], "[^ -~]", "?")
            if name == "client":
                texts = pc.binary_join_element_wise(texts, site, "@")
            table = table.set_column(at, name, texts)
    return table
