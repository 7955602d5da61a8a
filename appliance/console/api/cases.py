"""Reading cases and reviews, and exporting their evidence."""

import csv
import io
import json
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response

from exfilwatch.appliance.console import subject
from exfilwatch.appliance.console.access import Store
from exfilwatch.appliance.console.api.shapes import Item, Label, Shown, Time, TypedTime, Word
from exfilwatch.appliance.export import cell
from exfilwatch.appliance.store import cases, labels, queue
from exfilwatch.detector.case import iso_time

router = APIRouter(tags=["cases"])

_Limit = Annotated[int, Query(ge=1, le=1000)]


class Case(Item):
    opened: Time
    servers: list[str]
    channels: int
    merged_into: str | None


class Comment(Shown):
    who: str
    ts: Time
    text: str


class Details(Item):
    labels: list[Label]
    comments: list[Comment]


async def _filter(
    q: Annotated[Word, Query(description="Part of a domain or a client, or an id")] = "",
    domain: Word = "",
    client: Word = "",
    since: TypedTime | None = None,
    until: TypedTime | None = None,
) -> cases.Filter:
    first, last = (time.timestamp() if time else None for time in (since, until))
    return cases.Filter(text=q, domain=domain, client=client, since=first, until=last)


_Wanted = Annotated[cases.Filter, Depends(_filter)]


@router.get("/queue", response_model=list[Item])
def list_queue(
    database: Store,
    wanted: _Wanted,
    view: queue.View = "todo",
    limit: _Limit = 100,
    offset: Annotated[int, Query(ge=0, le=queue.DEEPEST)] = 0,
) -> Any:
    """Cases and reviews, in the order of the Queue page."""
    with database.reading() as connection:
        return queue.find(connection, view, wanted, limit, offset)


@router.get("/cases", response_model=list[Case])
def list_cases(
    database: Store,
    wanted: _Wanted,
    state: Literal["open", "closed", "merged"] | None = None,
    verdict: Literal["exfil", "benign", "unsure", "none"] | None = None,
    limit: _Limit = 100,
    offset: Annotated[int, Query(ge=0, le=1 << 31)] = 0,
) -> Any:
    """Those with the latest queries first."""
    narrowed = replace(wanted, state=state or "", verdict=verdict or "")
    with database.reading() as connection:
        found = cases.find(connection, narrowed, limit, offset, "latest")
    return [vars(stored.case) | {"kind": "case", "verdict": stored.verdict} for stored in found]


@router.get("/cases/{subject_id}", response_model=Details)
def get_case(database: Store, subject_id: str) -> Any:
    """A case or a review, with every label that it has had."""
    with database.reading() as connection:
        item = subject.item_of(connection, subject_id)
        past = {
            "labels": labels.history(connection, item.id),
            "comments": labels.comments_on(connection, item.id),
        }
    return item._asdict() | past


@router.get("/cases/{subject_id}/evidence.csv", response_class=Response)
def export_csv(database: Store, subject_id: str) -> Response:
    """The queries that were kept. It is safe in a spreadsheet, and `exfilwatch replay` reads it."""
    with database.reading() as connection:
        item = subject.item_of(connection, subject_id)
        sent = subject.sent(queue.channels(connection, item))
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(subject.Sent._fields)
    table.writerows(
        (iso_time(one.ts), cell(one.client), cell(one.qname), one.qtype, f"{one.score:.4f}") for one in sent
    )
    return _download(text.getvalue(), "text/csv", f"{item.id}.csv")


@router.get("/cases/{subject_id}/evidence.json", response_class=Response)
def export_json(database: Store, subject_id: str) -> Response:
    """The case or review, and each channel's kept queries with their features."""
    details = Details.model_validate(get_case(database, subject_id)).model_dump(mode="json")
    with database.reading() as connection:
        channels = queue.channels(connection, subject.item_of(connection, subject_id))
    text = json.dumps(details | {"evidence": channels}, indent=1)
    return _download(text, "application/json", f"{details['id']}.json")


def _download(text: str, media_type: str, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="exfilwatch-{name}"'}
    return Response(text, headers=headers, media_type=media_type)
