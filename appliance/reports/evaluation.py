"""An evaluation as a page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from exfilwatch.appliance import scoreboard
from exfilwatch.appliance.charts.evaluation import precision_recall
from exfilwatch.appliance.reports.page import render
from exfilwatch.sensor.files import source_name
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.evaluation import FOREST
from exfilwatch.trainer.measures import Evaluation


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
