"""Templates, and the frame around every page."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from sqlalchemy import Connection

from exfilwatch.appliance.cli.output import terminal
from exfilwatch.appliance.incident import wording
from exfilwatch.appliance.store import guide, hosts, queue, status
from exfilwatch.appliance.web import formatting
from exfilwatch.detector.formatting import figure, percent
from exfilwatch.detector.model import explain
from exfilwatch.trainer.loop.events import LoopEvent, Phase

STATIC = Path(__file__).resolve().parent / "static"  # an editable install links it, and links aren't served

# The login page carries this inside it, since a stranger may fetch no other file.
_BASE_STYLE = (STATIC / "base.css").read_text("utf-8")
BASE_STYLE_HASH = "sha256-" + base64.b64encode(hashlib.sha256(_BASE_STYLE.encode()).digest()).decode()

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    finalize=formatting.visible,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"LoopEvent": LoopEvent, "Phase": Phase}
_TEMPLATES.filters |= {
    "answers": wording.answers,
    "badge": lambda count: f"{queue.MOST_COUNTED - 1}+" if count >= queue.MOST_COUNTED else count,
    "capital": formatting.capital,
    "counted": terminal.counted,
    "duration": explain.duration,
    "figure": figure,
    "host": lambda client, directory: directory.describe(client),  # `client | host(directory)`
    "moment": formatting.moment,
    "nothing_left": wording.nothing_left,
    "number": "{:,.0f}".format,
    "payload": wording.payload,
    "percent": percent,
    "period": formatting.period,
    "size": formatting.size,
    "split_ids": formatting.split_ids,
    "split_name": formatting.split_name,
    "when": terminal.when,
}


def compile_templates() -> None:
    """Now, so that no page is slow the first time."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def page(request: Request, connection: Connection, template: str, **values: Any) -> HTMLResponse:
    frame = {
        "me": request.state.caller,
        "path": request.scope["path"],
        "address": f"{request.scope['path']}?{request.url.query}".removesuffix("?"),
        "service": status.read(connection),
        "waiting": queue.waiting(connection),
        "guide": guide.read(connection),
        "directory": hosts.Directory(connection),
        "steps": guide.STEPS,
    }
    return fragment(template, **frame, **values)


def fragment(template: str, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(template).render(values))


def bare(template: str, status_code: int, **values: Any) -> HTMLResponse:
    """A page that stands alone, and tells nothing of the installation."""
    return HTMLResponse(
        _TEMPLATES.get_template(template).render(values, style=Markup(_BASE_STYLE)), status_code
    )
