"""A sensor's archive of its own site, and its answers to the hub."""

import logging
import queue
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from exfilwatch.appliance.archive.keeping.case_queries import Cases
from exfilwatch.appliance.archive.keeping.keeper import Keeper
from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.archive.searching import engine, relay
from exfilwatch.appliance.archive.searching.answers import Coverage, Reply
from exfilwatch.appliance.archive.searching.search import Question
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.appliance.fleet.transport import searches
from exfilwatch.appliance.fleet.transport.link import Link
from exfilwatch.appliance.fleet.transport.searches import CaseList, Piece, Request
from exfilwatch.appliance.service.sources import Bookmark
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import ExfilwatchError

BOOKMARK = "the archive"  # its mark is saved with the sources' bookmarks, under this name
_CASES_FILE = "cases.msgpack"  # the hub's last list, for when the link is down
_MOST_WAITING = 16  # requests; the hub names a site that drops one
_LOG_PATIENCE = 1.0  # seconds for which a log waits for the archive

log = logging.getLogger(__name__)


class SiteArchive:
    """Make it before the link's first use. `name` is the sensor's, as in its heartbeats."""

    def __init__(
        self, folder: Path, settings: ArchiveSettings, link: Link, name: str, bookmark: Bookmark | None
    ) -> None:
        self._cases_path = folder / _CASES_FILE
        mark = Mark.from_json(bookmark.position if bookmark else None)
        self.keeper = Keeper(folder, settings, mark, self._cases)
        self.keeper.upkeep.start()
        self._link = link
        self._name = name
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        link.listen(searches.REQUESTS.format(link.settings.site), self._hear)
        self._searcher = threading.Thread(target=self._run, name="searches", daemon=True)
        self._searcher.start()

    def add(self, batch: Batch, is_of_log: bool) -> None:
        """Call before the batch is spooled, after which a log's lines are never read again."""
        if writer := self.keeper.writer:
            writer.add(batch, is_live=not is_of_log)
            if is_of_log:
                writer.flush(_LOG_PATIENCE)

    def bookmarks(self) -> dict[str, Bookmark]:
        writer = self.keeper.writer
        return {BOOKMARK: Bookmark(writer.mark, 0)} if writer else {}

    def close(self) -> None:
        """Waits for the search under way: a process that ends with a thread inside DuckDB aborts."""
        with suppress(queue.Empty):
            while True:
                self._waiting.get_nowait()
        self._waiting.put(None)
        self._searcher.join(engine.LONGEST_SECONDS)
        self.keeper.close()

    def _hear(self, _: str, data: bytes) -> None:
        if self._waiting.qsize() < _MOST_WAITING:
            self._waiting.put(data)

    def _run(self) -> None:
        while (data := self._waiting.get()) is not None:
            try:
                message = msgspec.msgpack.decode(data, type=Request | CaseList)
                if isinstance(message, Request):
                    self._send(message.token, self._answer(message.question))
                elif message.cases != self._cases():
                    with replacing(self._cases_path) as file:
                        file.write(data)
            except (ExfilwatchError, ValueError, msgspec.DecodeError) as error:
                log.warning("the hub's request about the archive was not met: %s", error)

    def _answer(self, question: Question) -> Reply:
        log.info("the hub searches the archive: %s", question.search)
        try:
            table, coverage = engine.ask(self.keeper.root, question)
        except ExfilwatchError as error:
            return Reply(None, Coverage(gaps=(f"The search failed: {error}.",)))
        if not self.keeper.writer:
            coverage = msgspec.structs.replace(coverage, gaps=("The archive is off.", *coverage.gaps))
        return Reply(table, coverage)

    def _send(self, token: str, reply: Reply) -> None:
        data = relay.to_bytes(reply)
        starts = range(0, len(data), searches.PIECE_BYTES)
        for number, start in enumerate(starts):
            piece = Piece(token, self._name, number, len(starts), data[start : start + searches.PIECE_BYTES])
            self._link.say(searches.REPLIES.format(self._link.settings.site), msgspec.msgpack.encode(piece))

    def _cases(self) -> Cases:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.msgpack.decode(self._cases_path.read_bytes(), type=CaseList).cases
        return {}
