from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from exfilwatch.appliance.charts import drift, traffic
from exfilwatch.appliance.charts.canvas import Theme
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
