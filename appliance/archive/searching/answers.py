"""What a search finds, and how much of the archive it saw."""

from functools import cache
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import dns.rcode
import dns.rdatatype
import msgspec
import pyarrow as pa

from exfilwatch.appliance.archive.searching.search import when

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from exfilwatch.sensor.batch import Batch

# `batch.NOT_SHOWN` and `batch.UNANSWERED`; importing that module would add numba to every search.
_NO_RCODE = {-1: None, -2: "unanswered"}

Found = TypeVar("Found")


class Coverage(msgspec.Struct, frozen=True):
    """`oldest` and `newest` are the ends of the archive, or None if it is empty."""

    oldest: float | None = None
    newest: float | None = None
    gaps: tuple[str, ...] = ()  # each a sentence about queries of the searched time that are missing
    sites: tuple[str, ...] = ()  # in a fleet, those that answered
    silent_sites: tuple[str, ...] = ()

    @property
    def sentence(self) -> str:
        """How far back the search could look."""
        if self.oldest is None or self.newest is None:
            return "No site answered." if self.silent_sites and not self.sites else "The archive is empty."
        where = f" at {', '.join(self.sites)}" if self.sites else ""
        return f"The archive{where} goes back to {when(self.oldest)}, and ends at {when(self.newest)}."

    @property
    def warnings(self) -> list[str]:
        """Why the answer may be incomplete."""
        silences = [f"Site {site} did not answer, so its queries are missing." for site in self.silent_sites]
        return [*silences, *self.gaps]


class Reply(NamedTuple):
    """To a question. The table's columns are those of its statement; there is none if nothing was read."""

    table: pa.Table | None
    coverage: Coverage


class Answer(NamedTuple, Generic[Found]):
    found: Found
    coverage: Coverage
    is_cut: bool  # whether there was more than the limit


class ArchivedQuery(NamedTuple):
    ts: float
    client: str
    server: str  # empty if unknown
    qname: str  # escaped, in the letter case that was sent
    domain: str  # empty if it has none
    qtype: int
    rcode: int  # or `batch.NOT_SHOWN` or `batch.UNANSWERED`
    answer_bytes: int
    process: str
    score: float | None  # these three are None in a fleet
    echo: bool | None
    relayed: bool | None

    @property
    def type_text(self) -> str:
        """Empty if the source doesn't say."""
        return _type_text(self.qtype)

    @property
    def rcode_text(self) -> str | None:
        """None if the source shows no responses."""
        return _rcode_text(self.rcode)


@cache
def _type_text(qtype: int) -> str:
    return dns.rdatatype.to_text(dns.rdatatype.RdataType(qtype)) if qtype else ""


@cache
def _rcode_text(rcode: int) -> str | None:
    if rcode < 0:
        return _NO_RCODE.get(rcode)
    return dns.rcode.to_text(dns.rcode.Rcode(rcode))


class Step(NamedTuple):
    """Of a timeline."""

    ts: float  # its start
    queries: int
    score: float | None  # the highest


class Totals(NamedTuple):
    """Of one host or one domain."""

    name: str
    queries: int
    first: float
    last: float
    score: float | None  # the highest


class Use(NamedTuple):
    """Of a domain, in the whole archive."""

    domain: str
    first: float
    hosts: int


class Overview(NamedTuple):
    """Hosts and domains are busiest first, and steps oldest first."""

    hosts: list[Totals]
    domains: list[Totals]
    steps: list[Step]


class ScoredBatch(NamedTuple):
    batch: "Batch"
    scores: "NDArray[np.float32]"  # not a number in a fleet
