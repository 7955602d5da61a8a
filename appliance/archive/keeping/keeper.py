"""An archive in use: its writer and its upkeep, and what is wrong with them."""

from collections.abc import Callable
from pathlib import Path

from exfilwatch.appliance.archive import files
from exfilwatch.appliance.archive.keeping.case_queries import Cases
from exfilwatch.appliance.archive.keeping.upkeep import Upkeep
from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.archive.searching import relay
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.archive.writer import Writer


class Keeper:
    """With the archive off there is no `writer`, and what was archived before ages out.

    The caller starts `upkeep`.
    """

    def __init__(
        self, state: Path, settings: ArchiveSettings, mark: Mark, cases: Callable[[], Cases]
    ) -> None:
        self.root = state.resolve() / files.FOLDER
        (state / relay.SOCKET).unlink(missing_ok=True)  # if this folder was once a hub's
        self.writer = Writer(self.root, settings, mark) if settings.enabled else None
        self.upkeep = Upkeep(self.root, settings, cases, self._traffic_time)

    @property
    def problem(self) -> str:
        """What keeps failing, if anything."""
        if self.writer and self.writer.failure:
            return f"{self.root}: can't be written: {self.writer.failure}; detection goes on"
        if self.upkeep.failure:
            return f"{self.root}: can't be tidied: {self.upkeep.failure}; detection goes on"
        return ""

    @property
    def warnings(self) -> dict[str, str]:
        """What is missing, by topic."""
        found = {}
        if self.writer and self.writer.losses.queries:
            losses = self.writer.losses
            found["archive losses"] = (
                f"queries not archived: {losses.queries:,} so far ({losses.latest_cause})"
            )
        if self.upkeep.damaged:
            found["archive damage"] = (
                f"damaged files in the archive: {self.upkeep.damaged:,}; searches go on without them"
            )
        for reason, queries in self.upkeep.case_queries.not_kept.items():
            found[f"archive: {reason}"] = f"old queries of cases deleted: {queries:,} so far ({reason})"
        return found

    def close(self) -> None:
        if self.writer:
            self.writer.close()
        self.upkeep.close()

    def _traffic_time(self) -> float | None:
        return self.writer.traffic_time if self.writer else None
