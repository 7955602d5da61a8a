"""An evaluation as a page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from exfilwatch.appliance.cli.output import scoreboard
from exfilwatch.appliance.web.charts.evaluation import precision_recall
from exfilwatch.appliance.web.reports.page import render
from exfilwatch.sensor.sources.files import source_name
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.evaluation.evaluator import FOREST
from exfilwatch.trainer.evaluation.metrics import Evaluation


def evaluation_page(evaluation: Evaluation, files: Sequence[Path], tally: Tally) -> bytes:
    return render(
        "evaluation.html",
        evaluation=evaluation,
        forest=evaluation.overall[FOREST],
        files=[source_name(Path(path.absolute().name)) for path in files],
        cell=scoreboard.cell,
        tally=tally,
        curve=partial(precision_recall, evaluation) if evaluation.exfil else None,
    )
