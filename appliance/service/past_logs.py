"""Learning from old logs before the first live query: history, the monitor's band, cases and reviews."""

import glob
import logging
from collections.abc import Sequence
from pathlib import Path

from exfilwatch.appliance.service.jobs.case_writer import CaseWriter
from exfilwatch.appliance.service.state import TrafficState, by_hour
from exfilwatch.appliance.settings import Settings
from exfilwatch.detector.cases.case import iso_time
from exfilwatch.detector.pipeline import Scored
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources import folders, merge
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.loop.machine import Loop

log = logging.getLogger(__name__)


def expand(patterns: Sequence[Path]) -> list[Path]:
    """Each is a file, a folder or a pattern. Raises InputError for one that names nothing."""
    found = []
    for pattern in patterns:
        matches = [pattern] if pattern.exists() else sorted(map(Path, glob.glob(str(pattern))))  # noqa: PTH207
        if not matches:
            raise InputError(f"{pattern}: no such file or folder to learn from")
        found += matches
    return found


def learn(
    paths: Sequence[Path], settings: Settings, traffic: TrafficState, loop: Loop, writer: CaseWriter
) -> None:
    """Only a state folder that has seen no traffic learns. Cases are stored, but no output hears of them."""
    if loop.now:
        log.info("past logs are not read, since this state folder has seen traffic")
        return

    def follow(scored: Scored) -> None:
        writer.note_silently(scored.notices)
        loop.tick()

    log.info("reading past logs")
    tally = Tally()
    loop.is_in_past = True
    for batch in merge.read_all(_with_followed(paths, settings), tally, settings.text_options()):
        for part in by_hour(batch):
            follow(traffic.score(part))
    follow(traffic.flush())
    loop.leave_past()
    writer.catch_up()
    traffic.past_end = loop.now
    log.info("past logs: %s queries, up to %s", f"{tally.queries:,}", iso_time(loop.now))
    for reason, count in tally.skipped.items():
        log.warning("past logs: %s skipped: %s", f"{count:,}", reason)


def _with_followed(paths: Sequence[Path], settings: Settings) -> list[Path]:
    """What a followed log holds already is past too. Each file is read once."""
    given = dict.fromkeys(path.resolve() for path in paths)
    followed = (Path(path).resolve() for path in settings.follow)
    given |= dict.fromkeys(path for path in followed if path.is_file() and path.stat().st_size)
    in_folders = {file.resolve() for path in given if path.is_dir() for file in folders.files_in(path)}
    return [path for path in given if path not in in_folders]
