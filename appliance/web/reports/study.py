"""The drift study as a page."""

from exfilwatch.appliance.web.charts import canvas
from exfilwatch.appliance.web.charts.study import designs, figure
from exfilwatch.appliance.web.reports.page import render
from exfilwatch.trainer.study.result import RECOVERED, Study


def study_page(study: Study) -> bytes:
    return render(
        "study.html",
        study=study,
        ours=study.ours.summary(),
        summaries={title: run.summary() for title, run in designs(study).items()},
        target=RECOVERED,
        drawing=lambda theme: canvas.to_svg(figure(study, theme)),
    )
