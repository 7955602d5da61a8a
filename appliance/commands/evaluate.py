from collections.abc import Generator
from contextlib import closing, nullcontext

from exfilwatch.appliance import options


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
    from exfilwatch.appliance import scoreboard, terminal
    from exfilwatch.appliance.outfile import replacing
    from exfilwatch.datasets import loaders
    from exfilwatch.detector.model import Model
    from exfilwatch.sensor.files import source_name
    from exfilwatch.sensor.tally import Tally
    from exfilwatch.trainer import evaluation

    terminal.announce_compiling()
    policy, text_options = options.site(config, allow_file, timezone, date_order)
    sources, tally = loaders.sources(files, tunnel or ()), Tally()
    paths = [source.path for source in sources]

    def streams() -> Generator[evaluation.Stream, None, None]:
        for source in sources:
            batches = loaders.read_labelled(source.path, tally, text_options, source.tunnels)
            with terminal.progress(batches, paths, tally) as shown:
                yield evaluation.Stream(source_name(source.path), source.family, shown)

    with closing(streams()) as each, replacing(report, paths) if report else nullcontext() as page:
        found = evaluation.evaluate(each, Model.load(model), policy)
        if page:
            from exfilwatch.appliance.reports.evaluation import evaluation_page

            page.write(evaluation_page(found, files, tally))
    (scoreboard.print_json if as_json else scoreboard.print_tables)(found)
    terminal.print_losses(tally)
