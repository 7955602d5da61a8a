"""`exfilwatch drift`: a diagnosis of the change between two files."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError


def drift(
    reference: Annotated[Path, typer.Argument(help="A capture, log or table of how things were.")],
    current: Annotated[Path, typer.Argument(help="One of how they are now.")],
    as_json: options.Json = False,
    report: options.Report = None,
    model: options.ModelPath = None,
    config: options.Config = None,
    allow_file: options.AllowFile = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
) -> None:
    """Say what changed between two files, and which kind of drift that is."""
    from exfilwatch.appliance.atomic_file import replacing
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.cli.output.diagnosis import print_diagnosis
    from exfilwatch.detector.drift.diagnosis.compare import diagnose
    from exfilwatch.detector.drift.diagnosis.window import Window
    from exfilwatch.detector.model.file import Model
    from exfilwatch.detector.pipeline import Pipeline
    from exfilwatch.sensor.sources.files import STANDARD_INPUT, source_name
    from exfilwatch.sensor.sources.merge import read_all
    from exfilwatch.sensor.tally import Tally

    if reference == current == STANDARD_INPUT:
        raise InputError("standard input can be read only once")
    terminal.announce_compiling()
    policy, text_options = options.policy_and_text_options(config, allow_file, timezone, date_order)
    paths = [reference, current]
    tallies = [Tally(), Tally()]
    loaded = Model.load(model)
    windows = []
    streams = [read_all([path], tally, text_options) for path, tally in zip(paths, tallies, strict=True)]
    with ExitStack() as stack:
        page = stack.enter_context(replacing(report, paths)) if report else None
        for path, tally, stream in zip(paths, tallies, streams, strict=True):
            with terminal.progress(stream, [path], tally) as batches:
                # Each file starts with no history, so that neither is judged by the other's.
                windows.append(Window.of(Pipeline(loaded, policy), batches, tally))
        diagnosis = diagnose(windows[0], windows[1])
        warnings = tallies[0].warnings + tallies[1].warnings
        if page:
            from exfilwatch.appliance.web.reports.drift import drift_page

            before, after = (source_name(Path(path.name)) for path in paths)
            page.write(drift_page(diagnosis, before, after, warnings))
    if as_json:
        print(json.dumps(diagnosis.to_dict()))
    else:
        print_diagnosis(diagnosis)
    for path, tally in zip(paths, tallies, strict=True):
        skipped = "".join(f"; skipped {reason} {count:,}" for reason, count in (+tally.skipped).most_common())
        terminal.say(f"{source_name(path)}: {terminal.counted(tally.queries, 'query', 'queries')}{skipped}")
    for warning in warnings:
        terminal.say(f"Warning: {warning}")
