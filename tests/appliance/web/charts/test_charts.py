from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from exfilwatch.appliance.web.charts import canvas, drift, study, traffic
from exfilwatch.appliance.web.charts.canvas import Theme, to_svg
from support.studies import made_up_study
from support.windows import scenario

DENSITY = traffic.Density(
    [1e9, 1e9 + 60, 1e9 + 120], [0.1, None, 0.3], [None, 0, 0], [None, 0.2, 0.2], [1e9 + 120], [1e9]
)
CHARTS = {
    "timeline": lambda theme: traffic.timeline([0, 60, 120], {r"$\frac{$": [3, 4], "Flagged": [0, 0]}, theme),
    "empty timeline": lambda theme: traffic.timeline([], {"Queries": []}, theme),
    "confidence": lambda theme: traffic.confidence({"Before": [0, 0], "After": [9, 1]}, theme),
    "density": lambda theme: traffic.margin_density(DENSITY, theme),
    "empty density": lambda theme: traffic.margin_density(traffic.Density([], [], [], []), theme),
    "study": lambda theme: to_svg(study.figure(made_up_study(), theme)),
    **{
        draw.__name__: lambda theme, draw=draw: draw(scenario("label"), theme)
        for draw in (drift.ranking, drift.distributions, drift.name_map, drift.performance)
    },
}


@pytest.mark.parametrize("name", CHARTS)
def test_a_chart_fits_a_dark_phone_and_needs_no_style(name):
    svg = CHARTS[name](Theme(dark=True, narrow=True))
    root = ElementTree.fromstring(svg)
    assert float(root.get("width").removesuffix("pt")) * 4 / 3 <= 360
    assert "style" not in svg
    assert Theme(dark=True).grey in svg
    assert Theme().ink not in svg


def test_threads_draw_what_one_would():
    def shapes(_):
        return [path.get("d") for path in ElementTree.fromstring(CHARTS["density"](Theme())).iter()]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(shapes, range(3))) == [shapes(0)] * 3


def marks(axes):
    return {line.get_label(): list(line.get_xdata()) for line in axes.lines}


def test_the_study_tells_alarms_of_density_from_those_of_labels():
    above, _, published, ours = study.figure(made_up_study()).axes
    assert [text.get_text() for text in above.texts] == ["Drift on day 4"]
    assert len(marks(published)["Alarm, from density"]) == 6
    assert (marks(ours)["Alarm, from labels"], marks(ours)["Model swapped"]) == ([5.0], [5.1])
    assert "Alarm, from density" not in marks(ours)


def test_a_control_of_one_design_marks_no_drift():
    above, below = study.figure(made_up_study(drift_day=7, published=False)).axes
    assert (len(above.texts), len(above.lines), below.get_title("left")) == (0, 2, "0 false alarms")


@pytest.mark.parametrize(("seconds", "tick"), [(10, "01:46:45"), (4 * 86_400, "10 Sep")])
def test_no_tick_of_time_is_a_bare_number(seconds, tick):
    figure, (axes,) = canvas.panels(Theme(), height=2)
    axes.plot(canvas.as_dates([1e9, 1e9 + seconds]), [0, 1])
    canvas.time_axis(axes, Theme())
    figure.draw_without_rendering()
    ticks = [label.get_text() for label in axes.get_xticklabels()]
    assert tick in ticks
    assert [one for one in ticks if one.isdigit()] == []
