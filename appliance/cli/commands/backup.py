"""`exfilwatch backup`: a checked copy of a state folder, with only the cases' part of the archive."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError, OutageError


def backup(
    out: Annotated[Path, typer.Argument(metavar="NEW_DIR", help="It becomes a state folder of its own.")],
    state: options.State,
) -> None:
    """Copy the store, the checkpoint and the cases' queries, also while the service runs. Check the copy."""
    from exfilwatch.appliance.store.database import FILE_NAME, Database

    with closing(Database.open(state)) as database:
        if out.exists():
            raise InputError(f"{out}: exists already; name a new folder")
        try:
            with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as name:
                copy = Path(name) / "copy"
                copy.mkdir(0o700)
                # The checkpoint first: it may be older than the store, but never newer.
                faults = _copy_checkpoint(state, copy)
                database.back_up(copy / FILE_NAME)
                faults += _check_model(copy)
                faults += _copy_case_queries(state, copy)
                copy.rename(out)
        except OSError as error:
            raise InputError(f"{out}: {error.strerror}") from None
    if faults:
        raise OutageError(f"{out} can be restored, but is not whole: {'; '.join(faults)}")
    print(f"{out} is a whole copy of the store, the checkpoint and the archived queries of cases.")
    print("It leaves out the rest of the archive, and the events file.")
    print("To restore it, give it to `exfilwatch run --state`.")


def _copy_checkpoint(state: Path, copy: Path) -> list[str]:
    """Returns what is wrong with the copy."""
    from exfilwatch.appliance.service.checkpoint import FILE_NAME, is_whole

    if not (state / FILE_NAME).exists():
        return []
    with (state / FILE_NAME).open("rb") as source, replacing(copy / FILE_NAME) as target:
        shutil.copyfileobj(source, target)
    if is_whole(copy / FILE_NAME):
        return []
    (copy / FILE_NAME).unlink()
    return [f"{FILE_NAME} is damaged, and was left out"]


def _copy_case_queries(state: Path, copy: Path) -> list[str]:
    """Of the cases in the copy's store. Returns what is wrong with the copy."""
    from exfilwatch.appliance.archive.files import FOLDER
    from exfilwatch.appliance.archive.keeping import backup as archive_backup
    from exfilwatch.appliance.service.archiving import keeping_queries
    from exfilwatch.appliance.store.database import Database

    with closing(Database.open(copy)) as database:
        cases = keeping_queries(database)
    return archive_backup.copy(state.resolve() / FOLDER, copy.resolve() / FOLDER, cases)


def _check_model(copy: Path) -> list[str]:
    """Returns what is wrong with the current model, into which SQLite's own check can't see."""
    from exfilwatch.appliance.store import models
    from exfilwatch.appliance.store.database import Database

    with closing(Database.open(copy)) as database, database.reading() as connection:
        try:
            models.load(connection, models.current(connection).number)
        except InputError as error:
            return [str(error)]
    return []
