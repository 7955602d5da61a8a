"""Themes, and the figure that every chart is drawn on.

Nothing here touches pyplot or matplotlib's global settings. No chart shows a query name, a domain
or a host: those belong in the tables beside it.
"""

import io
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SMALL = 8.5  # points
_WIDE = 8.6  # inches, at 96 pixels each
_NARROW = 3.7  # inches, for a phone
_PNG_DPI = 160
_DAY = 86_400
# For ticks of years, months, days, hours, minutes and seconds; and for those that begin a larger unit.
_TICKS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
_ROUND_TICKS = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
_LOCK = threading.RLock()


@dataclass(frozen=True)
class Theme:
    dark: bool = False
    narrow: bool = False  # for a phone

    def _pick(self, light: str, dark: str) -> str:
        return dark if self.dark else light

    @property
    def paper(self) -> str:
        return self._pick("#ffffff", "#161b22")

    @property
    def ink(self) -> str:
        return self._pick("#1f2933", "#e4e7eb")

    @property
    def grey(self) -> str:
        return self._pick("#66727f", "#9aa5b1")

    @property
    def faint(self) -> str:
        return self._pick("#dfe3e8", "#38414b")

    # Blue, vermilion and amber stay apart for readers with any common colour blindness.
    @property
    def blue(self) -> str:
        return self._pick("#0b6aa8", "#62b4ee")

    @property
    def red(self) -> str:
        return self._pick("#c8401a", "#ff8560")

    @property
    def amber(self) -> str:
        return self._pick("#d99a00", "#f0c24b")


LIGHT = Theme()


def chart(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """One chart at a time: matplotlib's caches of fonts and text are not made for threads."""

    @wraps(draw)
    def locked(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        with _LOCK:
            return draw(*arguments, **named)

    return locked


def panels(
    theme: Theme, rows: int = 1, columns: int = 1, height: float = 2.2, sharex: bool = False
) -> tuple[Figure, list[Axes]]:
    """`height` is of one row, in inches. A narrow theme stacks the columns."""
    if theme.narrow:
        rows *= columns
        columns = 1
    size = _NARROW if theme.narrow else _WIDE, rows * height
    figure = Figure(size, facecolor=theme.paper, layout="constrained")
    every = list(figure.subplots(rows, columns, squeeze=False, sharex=sharex).ravel())
    for axes in every:
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_color(theme.grey)
        axes.tick_params(colors=theme.grey, labelsize=SMALL, left=False, which="both")
        axes.grid(axis="y", color=theme.faint, linewidth=0.7)
        axes.set(axisbelow=True, facecolor="none")
    return figure, every


def caption(axes: Axes, theme: Theme, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(title, loc="left", color=theme.ink, fontsize=SMALL + 1, parse_math=False)
    axes.set_xlabel(x, color=theme.grey, fontsize=SMALL, parse_math=False)
    axes.set_ylabel(y, color=theme.grey, fontsize=SMALL, parse_math=False)


def legend(figure: Figure, theme: Theme) -> None:
    """One for all panels, above them."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        style: dict[str, Any] = {"frameon": False, "fontsize": SMALL, "labelcolor": theme.ink}
        if theme.narrow:
            columns = 2
        elif len(entries) > 5:
            columns = 4
        else:
            columns = 5
        figure.legend(entries.values(), entries, loc="outside upper left", ncols=columns, **style)


def say_empty(axes: Axes, theme: Theme, words: str) -> None:
    axes.set(xticks=[], yticks=[])
    axes.text(0.5, 0.5, words, transform=axes.transAxes, ha="center", color=theme.grey, fontsize=SMALL + 1)


def as_dates(ts: Sequence[float]) -> NDArray[np.float64]:
    return np.asarray(ts, np.float64) / _DAY  # matplotlib counts days from 1970


def time_axis(axes: Axes, theme: Theme) -> None:
    locator = dates.AutoDateLocator(UTC, minticks=2, maxticks=5 if theme.narrow else 7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    ticks = dates.ConciseDateFormatter(locator, UTC, _TICKS, zero_formats=_ROUND_TICKS, show_offset=False)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ticks)
    day = datetime.fromtimestamp(max(axes.dataLim.x0, 0) * _DAY, UTC)
    axes.set_xlabel(f"UTC, from {day:%Y-%m-%d}", color=theme.grey, fontsize=SMALL, loc="right")


def count_axis(axes: Axes) -> None:
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
    axes.yaxis.set_major_formatter(ticker.EngFormatter(sep=""))


def exact_percent(share: float, _: object = None) -> str:
    """For ticks, where the two digits of `formatting.percent` would make 12.5% into 12%."""
    return f"{100 * share:.6f}".rstrip("0").rstrip(".") + "%"


def share_axis(axes: Axes, top: float | None = None) -> None:
    if top:
        axes.set_ylim(-0.03 * top, 1.04 * top)
    else:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_formatter(exact_percent)


@chart
def to_svg(figure: Figure) -> str:
    """With attributes in place of styles, which a strict content security policy would refuse."""
    buffer = io.StringIO()
    figure.savefig(
        buffer, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    svg = "<svg" + buffer.getvalue().partition("<svg")[2].replace(">", ' stroke-linejoin="round">', 1)
    svg = re.sub(r"<style.*?</style>|<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = re.sub(r'style="([^"]*)"', lambda found: re.sub(r"([\w-]+): ([^;]+);?", r'\1="\2"', found[1]), svg)
    return re.sub(r"\s+", " ", svg)


@chart
def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_PNG_DPI)
    return buffer.getvalue()
