"""What every part of the loop works on."""

import math
from dataclasses import dataclass, field

from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.trainer.loop.events import Event, LoopEvent
from exfilwatch.trainer.loop.ledger import Ledger
from exfilwatch.trainer.loop.ports import Store
from exfilwatch.trainer.loop.state import State


@dataclass(frozen=True)
class Context:
    pipeline: Pipeline
    store: Store
    state: State
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def has_traffic(self) -> bool:
        return not math.isnan(self.pipeline.trusted_time)

    @property
    def now(self) -> float:
        """The traffic's time, which a few lines with a wrong date don't move; 0 before any traffic."""
        return self.pipeline.trusted_time if self.has_traffic else 0.0

    def tell(self, kind: LoopEvent, message: str) -> None:
        self.store.add_event(Event(kind, self.now, message))
