"""`exfilwatch reviews`: the channels that wait for a label."""

import json
from typing import TYPE_CHECKING, Any

from exfilwatch.appliance.cli import options

if TYPE_CHECKING:
    from exfilwatch.detector.drift.review import Review

_NAMES = 4  # shown of each review


def reviews(state: options.State, as_json: options.Json = False) -> None:
    """List the channels that the service asks you to label."""
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.store import reviews as stored
    from exfilwatch.appliance.store.database import Database

    with Database.open(state).reading() as connection:
        waiting = stored.waiting(connection)
    for one in map(_described, waiting):
        if as_json:
            print(json.dumps(one))
            continue
        sent = f"about {one['bytes']:,} bytes in {terminal.counted(one['queries'], 'query', 'queries')}"
        print(f"{one['id']}  {one['client']} to {one['domain'] or 'no domain'}")
        print(f"  {one['why']}")
        print(f"  {sent}, score {one['score']:.2f}")
        for name in one["samples"][:_NAMES]:
            print(f"  {name}")
        print()
    if not as_json:
        hint = "; answer with `exfilwatch label ID exfil` or `benign`" if waiting else ""
        terminal.say(f"{terminal.counted(len(waiting), 'review')} waiting{hint}")


def _described(review: "Review") -> dict[str, Any]:
    from exfilwatch.detector.cases.case import iso_time

    evidence = review.evidence.to_dict()
    return (
        {"id": review.id, "asked": iso_time(review.asked), "why": review.why.reason}
        | evidence
        | {
            "first": iso_time(evidence["first"]),
            "last": iso_time(evidence["last"]),
            "score": round(float(review.evidence.samples["score"].mean()), 3),
            "samples": list(dict.fromkeys(sample["qname"] for sample in evidence["samples"])),
        }
    )
