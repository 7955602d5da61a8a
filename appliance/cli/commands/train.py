"""`exfilwatch train`: a model file from labelled traffic."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options


def train(
    files: options.Labelled,
    out: Annotated[Path, typer.Option(metavar="PATH", help="Where to write the model.")],
    tunnel: options.Tunnels = None,
    base: Annotated[
        bool, typer.Option(help="Also learn from the base set that the shipped model knows.")
    ] = True,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
) -> None:
    """Fit a model on labelled files, each as a stream of its own."""
    from exfilwatch.appliance.atomic_file import replacing
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.datasets.loaders import labelled_files
    from exfilwatch.sensor.sources.files import source_name
    from exfilwatch.sensor.tally import Tally
    from exfilwatch.trainer.evaluation.evaluator import Stream
    from exfilwatch.trainer.training import own_model

    terminal.announce_compiling()
    text_options = options.text_options(timezone, date_order)
    tally = Tally()
    sources = labelled_files.sources(files, tunnel or ())
    paths = [source.path for source in sources]

    def streams() -> Generator[Stream, None, None]:
        for source in sources:
            batches = labelled_files.read_labelled(source.path, tally, text_options, source.tunnels)
            with terminal.progress(batches, paths, tally) as shown:
                yield Stream(source_name(source.path), source.family, shown)

    with closing(streams()) as each, replacing(out, paths) as file:
        trained = own_model.train(each, out.stem, base)
        file.write(trained.model.to_bytes())
    terminal.say(
        f"Wrote {out}: learned from a sample of {trained.exfil:,} exfil and {trained.benign:,} benign among "
        f"your {tally.queries:,} queries{', and from the base set' if base else ''}"
    )
    terminal.print_losses(tally)
