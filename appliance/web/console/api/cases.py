"""Reading cases and reviews, and exporting their evidence."""

import csv
import io
import json
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field
from sqlalchemy import Connection

from exfilwatch.appliance.cli.output.scores_csv import cell
from exfilwatch.appliance.incident import host_names
from exfilwatch.appliance.store import cases, labels, queue
from exfilwatch.appliance.web.console import subject
from exfilwatch.appliance.web.console.access import Store
from exfilwatch.appliance.web.console.api.shapes import Given, Item, Label, Shown, Time, TypedTime, Word
from exfilwatch.detector.cases.case import iso_time

router = APIRouter(tags=["cases"])


class PayloadSummary(Shown):
    kind: str
    bytes: int
    tool: str | None
    partial: bool
    guess: bool


class Findings(Shown):
    """Of a case. A review has none."""

    origin: str | None = None
    zones: list[str] = Field([], description="The narrowest that cover its names")
    payloads: list[PayloadSummary] = Field([], description="The ten most urgent")
    fellows: list[str] = Field([], description="Clients that are in it for asking under its zones")
    visitors: list[str] = Field([], description="Other hosts that asked there")
    responses: dict[str, int] = Field({}, description="Queries by code; empty if the source shows none")
    received: int = Field(0, description="Bytes in the answers")
    process: str | None = None


class Case(Findings, Item):
    opened: Time
    servers: list[str]
    channels: int
    merged_into: str | None


class Comment(Shown):
    who: str
    ts: Time
    text: str


class Details(Findings, Item):
    labels: list[Label]
    comments: list[Comment]


class _Wanted(Given):
    """A misspelt parameter is refused, since leaving it out would list every case."""

    q: Word = Field("", description="Part of a domain or a client, or an id")
    domain: Word = ""
    client: Word = ""
    since: TypedTime | None = None
    until: TypedTime | None = None
    limit: int = Field(100, ge=1, le=1000)

    def to_filter(self, connection: Connection) -> cases.Filter:
        since = self.since.timestamp() if self.since else None
        until = self.until.timestamp() if self.until else None
        typed = cases.Filter(text=self.q, domain=self.domain, client=self.client, since=since, until=until)
        return host_names.in_filter(connection, typed)


class _OfQueue(_Wanted):
    view: queue.View = "todo"
    offset: int = Field(0, ge=0, le=queue.DEEPEST)


class _OfCases(_Wanted):
    state: Literal["open", "closed", "merged", "retracted"] | None = None
    verdict: Literal["exfil", "benign", "unsure", "none"] | None = None
    offset: int = Field(0, ge=0, le=1 << 31)


@router.get("/queue", response_model=list[Item])
def list_queue(database: Store, wanted: Annotated[_OfQueue, Query()]) -> Any:
    """Cases and reviews, in the order of the Queue page."""
    with database.reading() as connection:
        return queue.find(connection, wanted.view, wanted.to_filter(connection), wanted.limit, wanted.offset)


@router.get("/cases", response_model=list[Case])
def list_cases(database: Store, wanted: Annotated[_OfCases, Query()]) -> Any:
    """Those with the latest queries first."""
    with database.reading() as connection:
        narrowed = replace(
            wanted.to_filter(connection), state=wanted.state or "", verdict=wanted.verdict or ""
        )
        found = cases.find(connection, narrowed, wanted.limit, wanted.offset, "latest")
    return [vars(stored.case) | {"kind": "case", "verdict": stored.verdict} for stored in found]


@router.get("/cases/{subject_id}", response_model=Details)
def get_case(database: Store, subject_id: str) -> Any:
    """A case or a review, with every label that it has had."""
    with database.reading() as connection:
        item = subject.item_of(connection, subject_id)
        stored = cases.get(connection, item.id)
        past = {
            "labels": labels.history(connection, item.id),
            "comments": labels.comments_on(connection, item.id),
        }
    of_case = vars(stored.case) if stored else {}
    return of_case | item._asdict() | past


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
    return download(text.getvalue(), "text/csv", f"{item.id}.csv")


@router.get("/cases/{subject_id}/evidence.json", response_class=Response)
def export_json(database: Store, subject_id: str) -> Response:
    """The case or review, and each channel's kept queries with their features."""
    details = Details.model_validate(get_case(database, subject_id)).model_dump(mode="json")
    with database.reading() as connection:
        channels = queue.channels(connection, subject.item_of(connection, subject_id))
    text = json.dumps(details | {"evidence": list(map(_with_iso_times, channels))}, indent=1)
    return download(text, "application/json", f"{details['id']}.json")


def _with_iso_times(channel: dict[str, Any]) -> dict[str, Any]:
    samples = [sample | {"ts": iso_time(sample["ts"])} for sample in channel["samples"]]
    return channel | {
        "first": iso_time(channel["first"]),
        "last": iso_time(channel["last"]),
        "samples": samples,
    }


def download(content: str | bytes, media_type: str, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="exfilwatch-{name}"'}
    return Response(content, headers=headers, media_type=media_type)
