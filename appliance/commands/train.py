from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance import options


def train(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Tables with a label column.")],
    out: Annotated[Path, typer.Option(metavar="PATH", help="Where to write the model.")],
    base: Annotated[
        bool, typer.Option(help="Also learn from the base set that the shipped model knows.")
    ] = True,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
) -> None:
    """Fit a model on labelled files, each as a stream of its own."""
    from exfilwatch.appliance import terminal
    from exfilwatch.appliance.outfile import replacing
    from exfilwatch.detector.model import Model
    from exfilwatch.sensor.batch import EXFIL
    from exfilwatch.sensor.errors import InputError
    from exfilwatch.sensor.merge import read_all
    from exfilwatch.sensor.tally import Tally
    from exfilwatch.trainer.fitting import fit
    from exfilwatch.trainer.rows import Rows, rows_of

    terminal.announce_compiling()
    text_options = options.site(None, None, timezone, date_order)[1]
    starter, tally, parts = Model.load(), Tally(), []
    with replacing(out, files) as file:
        for path in files:
            parts.append(rows_of(read_all([path], tally, text_options), starter.trigrams))
            if not len(parts[-1]):
                raise InputError(
                    f"{path}: too few labelled queries; it needs a label column of exfil or benign"
                )
        own = Rows.join(parts)
        rows = own.added_to(Rows.load().split()[0]) if base else own
        about = {"name": out.stem, "files": [path.name for path in files], "rows": len(rows), "base": base}
        file.write(starter.refitted(fit(rows), **about).to_bytes())
    for warning in tally.warnings:
        terminal.say(f"Warning: {warning}")
    exfil = int((own.label == EXFIL).sum())
    terminal.say(
        f"Wrote {out}: learned from {exfil:,} exfil and {len(own) - exfil:,} benign of your "
        f"{tally.queries:,} queries{', and the base set' if base else ''}; skipped {tally.skipped.total():,} records"
    )
