"""The Queue page."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from exfilwatch.appliance.incident import host_names
from exfilwatch.appliance.store import doubts, queue
from exfilwatch.appliance.store.cases import Filter
from exfilwatch.appliance.web.console import rendering, responses
from exfilwatch.appliance.web.console.access import Store
from exfilwatch.appliance.web.console.api.shapes import Word

router = APIRouter()

PAGE = 50


class Search(BaseModel):
    view: queue.View = "todo"
    q: Word = ""
    domain: Word = ""
    client: Word = ""
    since: date | Literal[""] = ""
    until: date | Literal[""] = ""
    offset: int = Field(0, ge=0, le=queue.DEEPEST)

    def to_filter(self) -> Filter:
        since = datetime.combine(self.since, time.min, UTC).timestamp() if self.since else None
        until = datetime.combine(self.until, time.max, UTC).timestamp() if self.until else None
        return Filter(text=self.q, domain=self.domain, client=self.client, since=since, until=until)

    def link(self, **changed: object) -> str:
        return "/?" + urlencode(
            self.model_copy(update={"offset": 0} | changed).model_dump(exclude_defaults=True)
        )


@router.get("/")
def queue_page(request: Request, database: Store, search: Annotated[Search, Query()]) -> Response:
    with database.reading() as connection:
        wanted = host_names.in_filter(connection, search.to_filter())
        found = queue.find(connection, search.view, wanted, PAGE + 1, search.offset)
        return rendering.page(
            request,
            connection,
            "queue.html",
            items=found[:PAGE],
            responses=responses.to_items(connection, found[:PAGE]),
            has_more=len(found) > PAGE,
            doubted=len({label.subject for label in doubts.waiting(connection)}),
            search=search,
            is_filtered=wanted != Filter(),
            page=PAGE,
            deepest=queue.DEEPEST,
        )
