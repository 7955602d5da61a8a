"""What all reports share. Every value is escaped, and the page's own policy allows nothing but its style."""

import base64
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from rich.filesize import decimal

from exfilwatch.appliance.cli.output import terminal
from exfilwatch.appliance.incident import wording
from exfilwatch.appliance.web.charts.canvas import LIGHT, Theme
from exfilwatch.detector import formatting
from exfilwatch.detector.payload.legibility import discreet

_FOLDER = Path(__file__).parent
_COLOURS = ("ink", "grey", "faint", "blue", "red", "amber")


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "answers": wording.answers,
        "counted": terminal.counted,
        "discreet": discreet,
        "duration": formatting.duration,
        "figure": formatting.figure,
        "image": _image,
        "left": wording.left,
        "nothing_left": wording.nothing_left,
        "number": "{:,}".format,
        "payload": wording.payload,
        "percent": formatting.percent,
        "size": decimal,
        "when": terminal.when,
    }
    style = (_FOLDER / "static" / "report.css").read_text("utf-8")
    page = environment.get_template(template).render(
        values,
        style=style,
        style_hash=_base64(hashlib.sha256(style.encode()).digest()),
        written=datetime.now(UTC).timestamp(),
    )
    return page.encode(errors="backslashreplace")  # a file's name may be any bytes


def _image(draw: Callable[[Theme], str], narrow: bool = False) -> str:
    """A chart as a data URL. It recolours itself on a dark page, which saves drawing it twice."""
    rules = "".join(
        f'[{paint}="{getattr(LIGHT, colour)}"]{{{paint}:{getattr(Theme(dark=True), colour)}}}'
        for colour in _COLOURS
        for paint in ("fill", "stroke")
    )
    style = f"<style>@media (prefers-color-scheme:dark){{{rules}}}</style>"
    svg = draw(Theme(narrow=narrow)).replace("</svg>", style + "</svg>")
    return "data:image/svg+xml;base64," + _base64(svg.encode())


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
