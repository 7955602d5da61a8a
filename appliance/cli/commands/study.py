"""`exfilwatch study`: the drift experiment."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError

Recordings = list[Path] | None


def study(
    as_json: options.Json = False,
    attack_share: Annotated[
        float,
        typer.Option(min=1e-4, max=0.2, metavar="X", help="The share of queries that are exfiltration."),
    ] = 0.01,
    seed: Annotated[int, typer.Option(min=0, max=2**31, metavar="N", help="Of the simulated traffic.")] = 0,
    daily_reviews: Annotated[
        int, typer.Option(min=0, max=100, metavar="N", help="With 0, only margin density can find the drift.")
    ] = 10,
    wrong_labels: Annotated[
        float, typer.Option(min=0, max=1, metavar="SHARE", help="The share of labels that are wrong.")
    ] = 0,
    benign: Annotated[Recordings, typer.Option(metavar="FILE", help="Real benign traffic.")] = None,
    before: Annotated[Recordings, typer.Option(metavar="FILE", help="Real exfiltration, to day 40.")] = None,
    after: Annotated[Recordings, typer.Option(metavar="FILE", help="Real exfiltration, from day 41.")] = None,
    tunnel: Annotated[
        list[str] | None,
        typer.Option(metavar="DOMAIN", help="Picks the exfiltration from files with no labels."),
    ] = None,
    figure: Annotated[Path | None, typer.Option(metavar="OUT.png", help="Also write the figure.")] = None,
    report: options.Report = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
) -> None:
    """Run 80 days in which the attacker changes tactics, with and without retraining."""
    if figure and figure.suffix.lower() != ".png":
        raise InputError(f"{figure}: the figure is a PNG file, so its name ends in .png")
    from exfilwatch.appliance.atomic_file import replacing
    from exfilwatch.appliance.cli.output import study, terminal
    from exfilwatch.appliance.web.charts import canvas
    from exfilwatch.appliance.web.charts import study as charts
    from exfilwatch.appliance.web.reports.study import study_page
    from exfilwatch.sensor.tally import Tally
    from exfilwatch.trainer.study import recordings
    from exfilwatch.trainer.study.experiment import conduct
    from exfilwatch.trainer.study.traffic import Traffic

    terminal.announce_compiling()
    tally = Tally()
    text_options = options.text_options(timezone, date_order)
    traffic = Traffic(
        seed,
        benign=recordings.benign(benign or [], tally, text_options),
        before=recordings.attacks(before or [], tunnel or [], tally, text_options),
        after=recordings.attacks(after or [], tunnel or [], tally, text_options),
    )
    for warning in tally.warnings:
        terminal.say(f"Warning: {warning}")
    inputs = [*(benign or []), *(before or []), *(after or [])]
    with ExitStack() as stack:
        picture = stack.enter_context(replacing(figure, inputs)) if figure else None
        page = stack.enter_context(replacing(report, inputs)) if report else None
        after_each_day = stack.enter_context(study.days_bar(traffic.days))
        found = conduct(traffic, attack_share, daily_reviews, wrong_labels, after_each_day)
        if picture:
            picture.write(canvas.to_png(charts.figure(found)))
        if page:
            page.write(study_page(found))
    if as_json:
        print(json.dumps(found.to_dict()))
    else:
        study.print_study(found)
