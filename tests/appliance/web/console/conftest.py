from dataclasses import replace

import pytest

from exfilwatch.appliance.store import cases
from support.console import in_process, serving
from support.stored import case_and_evidence


@pytest.fixture
def console(request, tmp_path):
    """On a real server for a test that has a browser, and otherwise called in this process."""
    start = serving if "browser" in request.fixturenames else in_process
    with start(tmp_path) as started:
        yield started


@pytest.fixture
def filled(console):
    """With cases c0 to c4, of d0.com to d4.com, most urgent first. Each has the evidence of leak.com."""
    case, evidence = case_and_evidence()
    for number in range(5):
        copy = replace(case, id=f"c{number}", domains=[f"d{number}.com"], bytes=9000 - number)
        console.write(cases.save, copy, evidence)
    return console
