"""The service's periodic jobs, kept by APScheduler and run in the thread that asks for them."""

from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.schedulers.base import BaseScheduler

Monotonic = Callable[[], float]  # seconds, as from `time.monotonic`
Job = Callable[[], None]


class _Threadless(BaseScheduler):  # type: ignore[misc]  # APScheduler has no types
    def wakeup(self) -> None:
        """There is no thread to wake: the service asks for due jobs at every step."""

    def shutdown(self, wait: bool = True) -> None:
        super().shutdown(wait)


class Schedule:
    """Jobs go by `clock` and not by the date, so setting the machine's date back delays none of them.

    >>> now = 0.0
    >>> schedule = Schedule(lambda: now)
    >>> def greet(): print("hello")
    >>> schedule.add(greet, every=10, first_in=10)
    >>> schedule.run_due()
    >>> now = 35.0
    >>> schedule.run_due()
    hello
    """

    def __init__(self, clock: Monotonic) -> None:
        self._clock = clock
        self._jobs = MemoryJobStore()
        self._scheduler = _Threadless(jobstores={"default": self._jobs}, timezone=UTC)
        self._scheduler.start()

    def add(self, job: Job, every: float, first_in: float = 0) -> None:
        """Times are in seconds. A job is known by its function's name."""
        self._scheduler.add_job(
            job, "interval", seconds=every, id=job.__name__, next_run_time=self._in(first_in)
        )

    def run_in(self, job: Job, seconds: float) -> None:
        """Move a job's next run. A job may do this to itself."""
        self._scheduler.modify_job(job.__name__, next_run_time=self._in(seconds))

    def run_due(self) -> None:
        """Run each due job once, however many of its periods have passed."""
        for job in self._jobs.get_due_jobs(self._in(0)):
            now = self._in(0)
            job.modify(next_run_time=job.trigger.get_next_fire_time(now, now))
            job.func()

    def _in(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self._clock() + seconds, UTC)
