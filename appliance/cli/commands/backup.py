"""`exfilwatch backup`: a whole copy of a state folder."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError


def backup(
    out: Annotated[Path, typer.Argument(metavar="NEW_DIR", help="It becomes a state folder of its own.")],
    state: options.State,
) -> None:
    """Copy the store and the checkpoint, also while the service runs."""
    from exfilwatch.appliance.service import checkpoint
    from exfilwatch.appliance.store.database import FILE_NAME, Database

    database = Database.open(state)
    if out.exists():
        raise InputError(f"{out}: exists already; name a new folder")
    try:
        with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as name:
            copy = Path(name) / "copy"
            copy.mkdir(0o700)
            # The checkpoint first: it may be older than the store, but never newer.
            with suppress(FileNotFoundError):
                shutil.copy(state / checkpoint.FILE_NAME, copy)
            database.back_up(copy / FILE_NAME)
            copy.rename(out)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from None
    print(f"{out} is a whole copy; to restore it, give it to `exfilwatch run --state`")
