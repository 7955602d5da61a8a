"""Pages, and the parts of them that scripts fetch. None changes anything."""

from fastapi import APIRouter

from exfilwatch.appliance.web.console.access import ANALYST
from exfilwatch.appliance.web.console.pages import cases, charts, lists, loop, queue

router = APIRouter(dependencies=[ANALYST], include_in_schema=False)
for group in (queue, cases, loop, lists, charts):
    router.include_router(group.router)
