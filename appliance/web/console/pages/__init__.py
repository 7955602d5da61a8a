"""Pages, and the parts of them that scripts fetch. None changes anything.

    queue    the Queue page
    cases    the page of a case or a review, its preview and its dialogs
    hunting  the Hunt page, and those of a host, a domain and a channel
    loop     the Drift, Models and Health pages
    lists    the Allow-list, Blocks, Users and Audit log pages
    charts   the images in those pages

A page is one function and one template. The function reads the store in one transaction, and gives
what it read to `rendering.page`, which adds the frame. Every route here needs an analyst's session.
"""

from fastapi import APIRouter

from exfilwatch.appliance.web.console.access import ANALYST
from exfilwatch.appliance.web.console.pages import cases, charts, hunting, lists, loop, queue

router = APIRouter(dependencies=[ANALYST], include_in_schema=False)
for group in (queue, cases, hunting, loop, lists, charts):
    router.include_router(group.router)
