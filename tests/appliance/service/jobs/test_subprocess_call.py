import time
from pathlib import Path

from exfilwatch.appliance.service.jobs.subprocess_call import SubprocessCall


def test_a_call_is_the_first_to_go_when_memory_runs_out():
    call = SubprocessCall(Path.read_text, Path("/proc/self/oom_score_adj"))
    while not call.is_done:
        time.sleep(0.05)
    assert (call.result, call.failure) == ("1000\n", "")
