"""The web application."""

import logging
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from exfilwatch.appliance.service.status import metrics
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import status
from exfilwatch.appliance.store.database import Database, StoreError
from exfilwatch.appliance.web.console import api, pages, passwords, rendering, sign_in
from exfilwatch.appliance.web.console.access import Store
from exfilwatch.appliance.web.console.guard import guard, refusal
from exfilwatch.sensor.errors import ExfilwatchError, OutageError

_DESCRIPTION = "Send a token as `Authorization: Bearer TOKEN`. Names are escaped as in zone files (`\\DDD`)."

_log = logging.getLogger(__name__)
_monitoring = APIRouter(tags=["monitoring"])


def create_app(
    database: Database, settings: Settings, hasher: passwords.Hasher | None = None, folder: Path | None = None
) -> FastAPI:
    """`folder` is the state folder, whose archive is searched."""
    app = FastAPI(
        title="exfilwatch", version=version("exfilwatch"), description=_DESCRIPTION, openapi_url=None
    )
    app.state.database = database
    app.state.settings = settings
    app.state.folder = folder
    app.state.attempts = passwords.Attempts()
    app.state.hasher = hasher or passwords.Hasher()
    app.middleware("http")(guard)
    for kind in (HTTPException, RequestValidationError, ExfilwatchError):
        app.add_exception_handler(kind, _explain)
    for router in (_monitoring, sign_in.router, pages.router, api.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=rendering.STATIC))
    rendering.compile_templates()
    return app


@_monitoring.get("/healthz", responses={503: {"description": "The service is stalled, or has a problem"}})
def healthz(database: Store) -> JSONResponse:
    """Needs no token, and so doesn't say what is wrong; /api/status does."""
    try:
        with database.reading() as connection:
            latest = status.read(connection)
    except StoreError:
        latest = None
    is_well = latest is not None and latest.is_running and not latest.problems
    return JSONResponse({"status": "ok" if is_well else "failing"}, 200 if is_well else 503)


@_monitoring.get("/metrics", response_class=Response, dependencies=[api.BEARER])
def prometheus_metrics(database: Store) -> Response:
    return Response(metrics.render(database), media_type=CONTENT_TYPE_LATEST)


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = refusal(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "json_invalid" or isinstance(error.body, bytes):
            return refusal(request, 422, "the body must be valid JSON, with `Content-Type: application/json`")
        location = first["loc"][1:] or first["loc"]  # without "body" or "query", unless that is all
        return refusal(request, 422, f"{'.'.join(map(str, location))}: {first['msg']}")
    if isinstance(error, OutageError):
        _log.error("%s", error)
        is_known = hasattr(request.state, "caller")
        return refusal(
            request, 503, str(error) if is_known else "the store failed; the service's log says why"
        )
    return refusal(request, 400, str(error))
