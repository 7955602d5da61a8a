"""`exfilwatch train`: a model file from labelled traffic."""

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
    from exfilwatch.detector.model.file import Model
    from exfilwatch.sensor.batch import EXFIL
    from exfilwatch.sensor.errors import InputError
    from exfilwatch.sensor.sources.files import source_name
    from exfilwatch.sensor.tally import Tally
    from exfilwatch.trainer.training.dataset import TrainingSet, without_reputation
    from exfilwatch.trainer.training.fitting import Recipe
    from exfilwatch.trainer.training.models import Material, fit_model, material_of

    terminal.announce_compiling()
    text_options = options.text_options(timezone, date_order)
    starter = Model.load()
    tally = Tally()
    parts = []
    sources = labelled_files.sources(files, tunnel or ())
    paths = [source.path for source in sources]
    with replacing(out, paths) as file:
        for number, source in enumerate(sources):
            batches = labelled_files.read_labelled(source.path, tally, text_options, source.tunnels)
            with terminal.progress(batches, paths, tally) as shown:
                parts.append(material_of(map(without_reputation, shown), starter, source.family, number))
        own, names = Material.join(parts)
        if not len(own):
            raise InputError(f"{source_name(files[0])}: too few labelled queries to learn from")
        rows = own.added_to(TrainingSet.load().split()[0]) if base else own
        about = {"name": out.stem, "files": [path.name for path in files], "rows": len(rows), "base": base}
        file.write(fit_model(starter, rows, names, Recipe(), **about).to_bytes())
    exfil = int((own.label == EXFIL).sum())
    terminal.say(
        f"Wrote {out}: learned from a sample of {exfil:,} exfil and {len(own) - exfil:,} benign among your "
        f"{tally.queries:,} queries{', and from the base set' if base else ''}"
    )
    terminal.print_losses(tally)
