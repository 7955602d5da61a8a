"""The web application."""

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import status
from exfilwatch.appliance.store.database import Database


def create_app(database: Database, settings: Settings) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/healthz")
    def healthz() -> JSONResponse:
        with database.reading() as connection:
            latest = status.read(connection)
        is_well = bool(latest and latest.is_running and not latest.problems)
        return JSONResponse({"status": "ok" if is_well else "failing"}, 200 if is_well else 503)

    return app
