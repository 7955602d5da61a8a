"""Which notices go singly, and which in a digest.

The rate is that at which they were recorded, so catching up after an outage makes no digests.
"""

from collections.abc import Sequence
from typing import NamedTuple

from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.store.events import StoredEvent

LARGEST_DIGEST = 200  # notices


class Spent(NamedTuple):
    """How many notices have been recorded in a minute of the clock."""

    minute: int = 0
    notices: int = 0

    def after(self, event: StoredEvent) -> "Spent":
        if not event.is_notice:
            return self
        minute = int(event.recorded // 60)
        return Spent(minute, self.notices + 1 if minute == self.minute else 1)


def arrange(events: Sequence[StoredEvent], spent: Spent, rate: float) -> tuple[list[Message], bool]:
    """The messages, and whether the last is a digest with room for more. Only notices are gathered."""
    groups: list[list[StoredEvent]] = []
    has_room = False
    for event in events:
        spent = spent.after(event)
        is_excess = event.is_notice and spent.notices > rate
        if is_excess and has_room:
            groups[-1].append(event)
        else:
            groups.append([event])
        has_room = is_excess and len(groups[-1]) < LARGEST_DIGEST
    return [Message(group) for group in groups], has_room
