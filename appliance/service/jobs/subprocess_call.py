"""A call in a process of its own, so that it takes neither the interpreter nor the service with it.

The pickles go only through pipes between the service and its own child.

`multiprocessing` is not used, because the Python that it spawns imports from the working directory
first. Here `-P` forbids that.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

TIME_LIMIT = 3600  # seconds
_NICENESS = 5


class SubprocessCall(Generic[Result]):
    """Once `is_done`, there is a `result`, or else a `failure` that says why not."""

    def __init__(self, function: Callable[..., Result], *arguments: Any) -> None:
        self.result: Result | None = None
        self.failure = ""
        self._request = pickle.dumps((function, arguments))  # now, before the caller changes them
        self._process: subprocess.Popen[bytes] | None = None
        self._started = threading.Event()
        self._thread = threading.Thread(target=self._run, name=function.__name__, daemon=True)
        self._thread.start()

    @property
    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def cancel(self) -> None:
        self._started.wait()
        if self._process:
            self._process.kill()
        self._thread.join()

    def _run(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        except OSError as error:
            self.failure = f"its process could not start: {error.strerror}"
            return
        finally:
            self._started.set()
        # A child that died early breaks the pipe, also when that is closed; its status says more.
        with suppress(BrokenPipeError), self._process as process:
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                process.stdin.write(self._request)
                process.stdin.flush()
            answer = process.stdout.read()
            code = process.wait()
        if code == -signal.SIGALRM:
            self.failure = f"it took more than {TIME_LIMIT // 60} minutes"
        elif code < 0:
            self.failure = f"its process ended with signal {-code}"
        elif code:
            self.failure = f"its process ended with status {code}"
        else:
            self.result, self.failure = pickle.loads(answer)


def _end_with_parent() -> None:
    """The parent keeps the pipe open and sends nothing more, so this read ends only when it dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _serve() -> None:
    os.nice(_NICENESS)
    with suppress(OSError):  # when memory runs out, Linux is to end this process and not the service
        Path("/proc/self/oom_score_adj").write_text("1000")
    signal.alarm(TIME_LIMIT)
    try:
        function, arguments = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):  # the parent has gone
        sys.exit(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        answer = function(*arguments), ""
    except Exception as error:
        answer = None, f"{type(error).__name__}: {error}"
    pickle.dump(answer, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
