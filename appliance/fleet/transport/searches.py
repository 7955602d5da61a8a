"""Searches of the sites' archives. Nothing here is stored: a sensor that isn't listening misses it."""

import msgspec

from exfilwatch.appliance.archive.searching.search import Question, Search

# Subjects, each with a site.
REQUESTS = "exfilwatch.archive.{}"
REPLIES = "exfilwatch.site.{}.archive"

PIECE_BYTES = 900_000  # of one message; a NATS server takes a megabyte


class Request(msgspec.Struct, tag=True):
    token: str
    question: Question


class CaseList(msgspec.Struct, tag=True):
    """The cases that keep their queries at a site."""

    cases: dict[str, Search]


class Piece(msgspec.Struct):
    """Of one sensor's reply. A site may have several sensors."""

    token: str
    sensor: str
    number: int
    count: int
    data: bytes
