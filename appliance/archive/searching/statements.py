"""The SQL for each kind of question. Whatever comes from a person or from traffic is a parameter."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from exfilwatch.appliance.archive.files import MICROSECONDS
from exfilwatch.appliance.archive.parts import MIXED, part_of
from exfilwatch.appliance.archive.schema import SCHEMA
from exfilwatch.appliance.archive.searching.search import Kind, Question, Search, network_of
from exfilwatch.sensor import hosts, names

# Whole labels in wire form, as hexadecimal. A label may hold bytes that look like the start of another.
_LABELS = "|".join(f"{size:02X}.{{{2 * size}}}" for size in range(1, names.MAX_LABEL + 1))

# The quick tests come first, and few names get as far as the pattern. No label takes only one byte,
# and the byte that gives the length of the zone's first label has no letter case.
MACROS = f"""
    CREATE MACRO bytes_before(name, zone) AS octet_length(name) - octet_length(zone);
    CREATE MACRO is_under(name, zone) AS CASE
        WHEN name = zone THEN true
        WHEN bytes_before(name, zone) < 0 OR bytes_before(name, zone) = 1 THEN false
        WHEN name[-octet_length(zone):-octet_length(zone)] <> zone[1:1] THEN false
        WHEN NOT ends_with(lower(name::VARCHAR), lower(zone::VARCHAR)) THEN false
        WHEN bytes_before(name, zone) = 0 THEN true
        WHEN hex(name[1:1]) = lpad(hex(bytes_before(name, zone) - 1), 2, '0') THEN true
        ELSE regexp_full_match(left(hex(name), 2 * bytes_before(name, zone)), '({_LABELS})*') END
"""

_FILES = "read_parquet($files, hive_partitioning = false)"
SPAN = f"SELECT epoch_us(min(ts)), epoch_us(max(ts)) FROM {_FILES}"

_QUERY = """epoch_us(ts) AS ts, client, server, name, CASE WHEN has_domain THEN domain ELSE '' END AS domain,
    qtype, rcode, answer_bytes, process, score, echo, relayed, serial"""
_TOTALS = "count(*) AS queries, epoch_us(min(ts)) AS first, epoch_us(max(ts)) AS last, max(score) AS score"

# A zone covers the whole of each domain that is the zone or lies under it. Only where a zone lies under
# a domain must names be read.
_ZONES = f"""
    , listed AS (SELECT unnest($zones) AS zone)
    , labelled AS (
        SELECT domain, string_split(domain, '.') AS labels FROM (SELECT DISTINCT domain FROM found))
    , suffixes AS (
        SELECT domain, array_to_string(labels[place:], '.') AS zone
        FROM (SELECT domain, labels, generate_subscripts(labels, 1) AS place FROM labelled))
    , whole AS (SELECT domain, zone FROM suffixes JOIN listed USING (zone))
    , partial AS (
        SELECT unnest($parents::VARCHAR[]) AS domain, unnest($children::VARCHAR[]) AS zone,
            unnest($wires::BLOB[]) AS wire)
    SELECT zone, client, {_TOTALS} FROM (
        SELECT zone, client, ts, score FROM found JOIN whole USING (domain)
        UNION ALL
        SELECT zone, client, ts, score FROM found JOIN partial USING (domain) WHERE is_under(name, wire))
    GROUP BY zone, client ORDER BY row_number() OVER (PARTITION BY zone ORDER BY count(*) DESC), zone
"""

# The hosts, the domains and the timeline from one reading. Each row has one of the three keys.
_OVERVIEW = f"""
    SELECT * FROM (
        SELECT client, CASE WHEN has_domain THEN domain ELSE '' END AS own_domain,
            epoch_us(ts) // $step AS step, {_TOTALS}
        FROM found GROUP BY GROUPING SETS (client, own_domain, step)) AS totals(client, domain)
    QUALIFY row_number() OVER (
        PARTITION BY client IS NULL, domain IS NULL ORDER BY step DESC, queries DESC, client, domain) <= $most
"""

_SELECTS = {
    "newest": f"SELECT {_QUERY} FROM found ORDER BY found.ts DESC, serial DESC",
    "oldest": f"SELECT {_QUERY} FROM found ORDER BY found.ts, serial",
    "timeline": """SELECT epoch_us(ts) // $step AS step, count(*) AS queries, max(score) AS score
        FROM found GROUP BY 1 ORDER BY 1 DESC""",
    "hosts": f"SELECT client, {_TOTALS} FROM found GROUP BY client ORDER BY queries DESC, client",
    "domains": f"""SELECT CASE WHEN has_domain THEN domain ELSE '' END AS domain, {_TOTALS}
        FROM found GROUP BY 1 ORDER BY queries DESC, 1""",
    "zones": _ZONES,
    "overview": _OVERVIEW,
    "uses": """SELECT domain, epoch_us(min(ts)) AS first, count(DISTINCT client) AS hosts
        FROM found WHERE domain IN (SELECT unnest($zones)) GROUP BY domain""",
}


def reply_schema(kind: Kind) -> pa.Schema:
    """The columns that the kind's statement gives."""
    if kind in ("newest", "oldest"):
        left_out = ("ts", "has_domain", "address", "live", "part")
        return pa.schema([("ts", pa.int64()), *(one for one in SCHEMA if one.name not in left_out)])
    if kind == "timeline":
        return pa.schema([("step", pa.int64()), ("queries", pa.int64()), ("score", pa.float32())])
    if kind == "uses":
        return pa.schema([("domain", pa.string()), ("first", pa.int64()), ("hosts", pa.int64())])
    keys = {
        "hosts": [("client", pa.string())],
        "domains": [("domain", pa.string())],
        "zones": [("zone", pa.string()), ("client", pa.string())],
        "overview": [("client", pa.string()), ("domain", pa.string()), ("step", pa.int64())],
    }
    counts = [(name, pa.int64()) for name in ("queries", "first", "last")]
    return pa.schema([*keys[kind], *counts, ("score", pa.float32())])


class Statement:
    """`text` and `parameters`, to which the caller adds "files"."""

    def __init__(self) -> None:
        self.text = ""
        self.parameters: dict[str, Any] = {}

    @classmethod
    def answering(cls, question: Question) -> "Statement":
        statement = cls()
        found = f"SELECT * FROM {_FILES} WHERE {statement._condition(question.search)}"
        if question.zones:
            found += f" AND ({_in_parts_of(question.zones)})"
        statement.text = f"WITH found AS NOT MATERIALIZED ({found}) {_SELECTS[question.kind]}"
        if question.kind == "overview":
            statement.parameters["most"] = question.limit
        else:
            statement.text += f" LIMIT {statement._bound(question.limit)}"
        if question.kind in ("timeline", "overview"):
            statement.parameters["step"] = question.step * MICROSECONDS
        if question.kind == "uses":
            statement.parameters["zones"] = list(question.zones)
        if question.kind == "zones":
            pairs = [(parent, zone) for zone in question.zones for parent in _parents(zone)]
            statement.parameters |= {
                "zones": list(question.zones),
                "parents": [parent for parent, _ in pairs],
                "children": [zone for _, zone in pairs],
                "wires": [names.from_text(zone) for _, zone in pairs],
            }
        return statement

    @classmethod
    def of_serials(cls, searches: Sequence[Search]) -> "Statement":
        """One row, with a list of serials for each search, or null."""
        statement = cls()
        lists = ", ".join(f"list(serial) FILTER ({statement._condition(search)})" for search in searches)
        statement.text = f"SELECT {lists} FROM {_FILES}"
        return statement

    def _bound(self, value: object) -> str:
        name = f"value{len(self.parameters)}"
        self.parameters[name] = value
        return f"${name}"

    def _condition(self, search: Search) -> str:
        parts = ["true"]
        if search.since is not None:
            parts.append(f"ts >= make_timestamptz({self._bound(round(search.since * MICROSECONDS))}::BIGINT)")
        if search.until is not None:
            parts.append(f"ts <= make_timestamptz({self._bound(round(search.until * MICROSECONDS))}::BIGINT)")
        if search.has_no_domain:
            parts.append("NOT has_domain")
        if search.clients:
            parts.append(self._of_clients(search.clients))
        if search.zones:
            parts += [_in_parts_of(search.zones), *self._of_zones(search.zones)]
        return " AND ".join(f"({part})" for part in parts)

    def _of_clients(self, clients: tuple[str, ...]) -> str:
        choices = []
        single = []
        for client in clients:
            network = network_of(client)
            if network is None:
                single.append(client)
            else:
                low = self._bound(_packed(hosts.from_address(network.network_address)))
                high = self._bound(_packed(hosts.from_address(network.broadcast_address)))
                choices.append(f"address BETWEEN {low} AND {high}")
        if len(single) == 1:
            choices.append(f"client = {self._bound(single[0])}")
        elif single:
            choices.append(f"client IN (SELECT unnest({self._bound(single)}))")
        return " OR ".join(choices)

    def _of_zones(self, zones: tuple[str, ...]) -> list[str]:
        """The first condition needs only the column `domain`, so most names are never read."""
        whole = " OR ".join(
            f"domain = {self._bound(zone)} OR ends_with(domain, {self._bound('.' + zone)})" for zone in zones
        )
        deep = [zone for zone in zones if _parents(zone)]
        if not deep:
            return [whole]
        parents = sorted({parent for zone in deep for parent in _parents(zone)})
        by_name = " OR ".join(f"is_under(name, {self._bound(names.from_text(zone))})" for zone in deep)
        return [f"{whole} OR list_contains({self._bound(parents)}, domain)", f"{whole} OR {by_name}"]


def _in_parts_of(zones: tuple[str, ...]) -> str:
    wanted = {part_of(zone) for zone in zones}
    if None in wanted:
        return "true"
    return " OR ".join(f"part = {part}" for part in (*wanted, MIXED))


def _parents(zone: str) -> list[str]:
    """The names above the zone that may be its domain, which has at least two labels."""
    labels = zone.split(".")
    return [".".join(labels[at:]) for at in range(1, len(labels) - 1)]


def _packed(host: hosts.Host) -> bytes:
    return host[0].to_bytes(8) + host[1].to_bytes(8)
