"""The JSON API, a module for each group of routes. Pages use it for every change that they make.

    cases      the queue, cases and reviews, and exports of their evidence
    incidents  payloads, the hand-off, and indicators
    hunting    the archive, the nearest misses, and a review of any channel
    labels     labels and comments
    rules      the allow-list and blocks
    loop       the service's status, drift and models
    outputs    the outputs, and the events that they refused
    accounts   users, tokens, the audit log, and the caller's own session

`shapes` has the bases of all bodies. A `Given` is a request, and refuses unknown fields. A `Shown` is
an answer, and is filled from one of the store's records. Each `Shown` lists its fields itself, so that
a change to the store neither changes the API nor publishes a field such as a password's hash.
"""

from typing import Any

from fastapi import APIRouter, Depends, Request
from fastapi.security import HTTPBearer

from exfilwatch.appliance.web.console.access import ANALYST
from exfilwatch.appliance.web.console.api import (
    accounts,
    cases,
    hunting,
    incidents,
    labels,
    loop,
    outputs,
    rules,
)

BEARER = Depends(HTTPBearer(auto_error=False))  # only so that OpenAPI names it; `guard` checks it

router = APIRouter(prefix="/api", dependencies=[ANALYST, BEARER])
for group in (cases, incidents, hunting, labels, rules, loop, outputs, accounts):
    router.include_router(group.router)


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> dict[str, Any]:
    schema: dict[str, Any] = request.app.openapi()
    return schema
