import json
import subprocess

import pytest

from exfilwatch.appliance.outputs.file import OLD_FILES, File
from support.outputs import message
from support.resolvers import program


def numbers(path):
    return [json.loads(line)["event"]["sequence"] for line in path.read_text().splitlines()]


def test_it_keeps_the_latest_in_a_few_files(tmp_path):
    file = File(tmp_path / "events.jsonl", 0o640, rotate_at=4000)
    for number in range(1, 100):
        file.send([message(number=number)])
    paths = sorted(tmp_path.iterdir(), reverse=True)
    kept = [number for path in paths for number in numbers(path)]
    assert len(paths) == OLD_FILES + 1
    assert kept == list(range(kept[0], 100))
    assert kept[0] > 80
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o640}


@pytest.mark.system
def test_logrotate_may_move_it_or_empty_it(tmp_path):
    path = tmp_path / "events.jsonl"
    file = File(path, 0o600)
    for number, way in enumerate(["nocreate", "create", "copytruncate"], 1):
        file.send([message(number=number)])
        (tmp_path / "rules").write_text(f"{path} {{\nrotate 5\n{way}\n}}\n")
        command = [program("logrotate"), "--force", "--state", tmp_path / "status", tmp_path / "rules"]
        subprocess.run(command, check=True)
    file.send([message(number=4)])
    assert [numbers(one) for one in sorted(tmp_path.glob("events*"))] == [[4], [3], [2], [1]]


def test_a_cut_line_does_not_spoil_the_next(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text('{"@timest')
    File(path, 0o600).send([message(number=5)])
    assert json.loads(path.read_text().splitlines()[1])["event"]["sequence"] == 5
