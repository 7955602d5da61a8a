"""`exfilwatch evaluate`: a model and the baselines, measured on labelled files."""

from collections.abc import Generator
from contextlib import closing, nullcontext

from exfilwatch.appliance.cli import options


def evaluate(
    files: options.Labelled,
    tunnel: options.Tunnels = None,
    as_json: options.Json = False,
    report: options.Report = None,
    model: options.ModelPath = None,
    config: options.Config = None,
    allow_file: options.AllowFile = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
) -> None:
    """Measure a model and the baselines on labelled files."""
    from exfilwatch.appliance.atomic_file import replacing
    from exfilwatch.appliance.cli.output import scoreboard, terminal
    from exfilwatch.datasets.loaders import labelled_files
    from exfilwatch.detector.model.file import Model
    from exfilwatch.sensor.sources.files import source_name
    from exfilwatch.sensor.tally import Tally
    from exfilwatch.trainer.evaluation import evaluator

    terminal.announce_compiling()
    policy, text_options = options.policy_and_text_options(config, allow_file, timezone, date_order)
    sources = labelled_files.sources(files, tunnel or ())
    tally = Tally()
    paths = [source.path for source in sources]

    def streams() -> Generator[evaluator.Stream, None, None]:
        for source in sources:
            batches = labelled_files.read_labelled(source.path, tally, text_options, source.tunnels)
            with terminal.progress(batches, paths, tally) as shown:
                yield evaluator.Stream(source_name(source.path), source.family, shown)

    with closing(streams()) as each, replacing(report, paths) if report else nullcontext() as page:
        found = evaluator.evaluate(each, Model.load(model), policy)
        if page:
            from exfilwatch.appliance.web.reports.evaluation import evaluation_page

            page.write(evaluation_page(found, files, tally))
    if as_json:
        scoreboard.print_json(found)
    else:
        scoreboard.print_tables(found)
    terminal.print_losses(tally)
