"""Slow work that touches no pipeline, done beside the scoring."""

import threading
from collections.abc import Callable


class BackgroundTask:
    """One run at a time, each in a thread of its own."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._thread: threading.Thread | None = None

    @property
    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, work: Callable[[], None]) -> None:
        """Does nothing while the last run goes on."""
        if not self.is_running:
            self._thread = threading.Thread(target=work, name=self._name)
            self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()
