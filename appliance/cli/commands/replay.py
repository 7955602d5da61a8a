"""`exfilwatch replay`: the cases in captures, logs or tables."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options


def replay(
    files: options.Files,
    as_json: options.Json = False,
    queries: Annotated[
        Path | None,
        typer.Option(metavar="OUT.csv", help="Also write every query with its score and features."),
    ] = None,
    report: options.Report = None,
    extract: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write what each case carried out, as files.")
    ] = None,
    model: options.ModelPath = None,
    config: options.Config = None,
    allow_file: options.AllowFile = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    fields: options.Fields = None,
) -> None:
    """Score files as one stream in time order, and print the cases."""
    from exfilwatch.appliance.atomic_file import replacing
    from exfilwatch.appliance.cli.output import scores_csv, terminal
    from exfilwatch.appliance.cli.output.replay_cases import ReplayCases
    from exfilwatch.detector.model.file import Model
    from exfilwatch.detector.pipeline import Pipeline
    from exfilwatch.sensor.ahead import has_spare_core
    from exfilwatch.sensor.sources.merge import read_all
    from exfilwatch.sensor.tally import Tally

    terminal.announce_compiling()
    policy, text_options = options.policy_and_text_options(config, allow_file, timezone, date_order, fields)
    tally = Tally()
    found = ReplayCases(as_json, extract)
    with ExitStack() as stack:
        batches = stack.enter_context(terminal.progress(read_all(files, tally, text_options), files, tally))
        pipeline = Pipeline(Model.load(model), policy)
        table = stack.enter_context(replacing(queries, files)) if queries else None
        if table:
            table.write(scores_csv.HEADER)
        page = stack.enter_context(replacing(report, files)) if report else None
        if page:
            from exfilwatch.appliance.web.reports.replay import replay_page
            from exfilwatch.detector.drift.diagnosis.timeline import Timeline

            timeline = Timeline()
        stream = pipeline.run_in_threads(batches) if has_spare_core() else pipeline.run(batches)
        for scored in found.follow(pipeline, stream):
            if table:
                table.write(scores_csv.to_csv(scored))
            if page:
                timeline.add(scored)
        if page:
            page.write(replay_page(files, found, timeline, tally, pipeline))
    found.print()
    terminal.print_tally(tally, pipeline.counts(), found.count)
