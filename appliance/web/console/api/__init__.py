"""The JSON API, a module for each group of routes. Pages use it for every change that they make."""

from typing import Any

from fastapi import APIRouter, Depends, Request
from fastapi.security import HTTPBearer

from exfilwatch.appliance.web.console.access import ANALYST
from exfilwatch.appliance.web.console.api import accounts, cases, labels, loop, rules

BEARER = Depends(HTTPBearer(auto_error=False))  # only so that OpenAPI names it; `guard` checks it

router = APIRouter(prefix="/api", dependencies=[ANALYST, BEARER])
for group in (cases, labels, rules, loop, accounts):
    router.include_router(group.router)


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> dict[str, Any]:
    schema: dict[str, Any] = request.app.openapi()
    return schema
