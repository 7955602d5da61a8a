"""What to change on a server whose dnstap gives no queries, judged by what it does send."""

from collections import Counter

from exfilwatch.sensor.formats.logs.skips import NO_CLIENT, NO_TIME, NOT_A_QUERY, RESPONSE

NO_MESSAGE = "dnstap query without its DNS message"

# By reason: why a client's query that was logged can't be used.
LOSSES = {
    NO_MESSAGE: (
        "the server leaves out the DNS message; add `full` to CoreDNS's dnstap line, "
        "or set `client.log_queries = true` in Knot Resolver"
    ),
    NO_CLIENT: "the server leaves out the client's address",
    NO_TIME: "the server leaves out the query's time",
}
_OWN_QUERIES = (
    "the server logs only the queries that it sends; have it log client queries, or for "
    "PowerDNS Recursor, which can't, take dnstap from a dnsdist in front of it"
)
_RESPONSES = "the server logs only responses; have it log client queries too"
_NOTHING = "check that the server has clients, and logs their queries"


def for_silence(skipped: Counter[str]) -> str:
    """Why a stream gave no query, from the reasons why its frames were skipped."""
    for reason, hint in (*LOSSES.items(), (NOT_A_QUERY, _OWN_QUERIES), (RESPONSE, _RESPONSES)):
        if skipped[reason]:
            return hint
    return _NOTHING
