"""Folders: replayed, and followed as files arrive."""

import gzip
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.sources.arrivals import SETTLE_SECONDS, FolderFollower
from exfilwatch.sensor.sources.folders import LEFT_OUT
from exfilwatch.sensor.sources.merge import read_all
from exfilwatch.sensor.tally import Tally
from support.logs import START, made_up, written

CONN = b"#separator \\x09\n#fields\tts\tid.orig_h\tproto\n1\t::1\tudp\n"


def zeek_folder(folder):
    for day, numbers in {"2023-11-15": [1, 3], "2023-11-14": [0, 2]}.items():
        (folder / day).mkdir()
        (folder / day / "dns.log.gz").write_bytes(gzip.compress(written("zeek", made_up(numbers))))
        (folder / day / "conn.log").write_bytes(CONN)
    (folder / "notes.txt").write_text("Dear diary\n")
    (folder / "latest").symlink_to(folder / "2023-11-15")
    (folder / "loop").symlink_to(folder)


def test_replay_reads_a_folders_dns_logs_in_time_order_and_says_what_it_left_out(tmp_path):
    zeek_folder(tmp_path)
    tally = Tally()
    assert (Batch.join(list(read_all([tmp_path], tally))).ts - START).tolist() == [0, 1, 2, 3]
    assert tally.skipped[LEFT_OUT] == 3
    assert "left out 2023-11-14/conn.log, 2023-11-15/conn.log, notes.txt" in tally.warnings[0]


def test_replay_refuses_a_folder_with_no_dns_log_or_with_one_that_needs_a_setting(tmp_path):
    (tmp_path / "conn.log").write_bytes(CONN)
    with pytest.raises(InputError, match=r"no file in it has DNS queries .*conn.log"):
        read_all([tmp_path], Tally())
    (tmp_path / "dns.csv").write_text("ts,client,qname\n01/02/2024 10:00,h,a\n")
    with pytest.raises(InputError, match="--date-order"):
        read_all([tmp_path], Tally())


class Scene:
    def __init__(self, folder):
        self.folder = folder
        self.now = time.time()
        self.count = 0
        self.seen = []
        self.follower = FolderFollower(folder, now=lambda: self.now)

    def lines(self, form, header=True):
        self.count += 2
        return written(form, made_up([self.count - 2, self.count - 1]), header)

    def arrive(self):
        (self.folder / f"{self.count}.json").write_bytes(self.lines("array") + b"]")

    def arrive_in_halves(self):
        data = gzip.compress(self.lines("route53").rstrip())
        path = self.folder / f"{self.count}.log.gz"
        path.write_bytes(data[:60])
        self.poll()
        path.write_bytes(data)

    def grow(self):
        with (self.folder / "dns.log").open("ab") as log:
            log.write(self.lines("zeek", header=not log.tell()))

    def rotate(self):
        self.grow()
        log = self.folder / "dns.log"
        (self.folder / f"dns.log.{self.count}.gz").write_bytes(gzip.compress(log.read_bytes()))
        log.unlink()

    def settle(self):
        self.now += SETTLE_SECONDS + 10

    def restart(self, options=None):
        position = json.loads(json.dumps(self.follower.position))
        self.follower.close()
        self.follower = FolderFollower(self.folder, options, position, lambda: self.now)

    def step(self):
        self.now += 2
        if batch := self.follower.poll(0):
            self.seen += (batch.ts - START).tolist()

    def poll(self):
        for _ in range(self.count + 20):
            self.step()


ACTIONS = ["arrive", "arrive_in_halves", "grow", "rotate", "settle", "restart", "step", "poll"]


@settings(max_examples=40)
@given(actions=st.lists(st.sampled_from(ACTIONS), max_size=10))
def test_each_query_comes_once_as_files_arrive_grow_and_rotate(tmp_path_factory, actions):
    scene = Scene(tmp_path_factory.mktemp("folder"))
    for action in [*actions, "poll", "poll"]:
        getattr(scene, action)()
    scene.follower.close()
    assert sorted(scene.seen) == list(range(scene.count))
    assert not scene.follower.tally.problem


def test_a_followed_folder_counts_what_it_leaves_out(tmp_path):
    zeek_folder(tmp_path)
    scene = Scene(tmp_path)
    scene.settle()
    scene.poll()
    assert sorted(scene.seen) == [0, 1, 2, 3]
    assert scene.follower.tally.skipped[LEFT_OUT] >= 2
    assert any("notes.txt: left out" in warning for warning in scene.follower.tally.warnings)


def test_tables_with_the_same_long_header_are_different_logs(tmp_path):
    scene = Scene(tmp_path)
    header = "ts,client,qname" + ",more" * 500 + "\n"
    for name, numbers in {"a.csv": [0, 1], "b.csv": [2]}.items():
        (tmp_path / name).write_text(header + "".join(f"{START + number},h,a\n" for number in numbers))
        scene.poll()
    assert scene.seen == [0, 1, 2]


def test_a_file_that_needs_a_setting_is_a_problem_and_holds_up_no_other(tmp_path):
    scene = Scene(tmp_path)
    (tmp_path / "dns.csv").write_text("ts,client,qname\n01/02/2024 10:00,h,a\n")
    scene.arrive()
    scene.poll()
    assert scene.seen == [0, 1]
    assert "--date-order" in scene.follower.tally.problem
    scene.restart(TextOptions(date_order="dmy"))
    scene.poll()
    assert len(scene.seen) == 3
    assert not scene.follower.tally.problem


def test_a_folder_that_is_gone_is_a_problem(tmp_path):
    scene = Scene(tmp_path / "gone")
    scene.step()
    assert "the folder is missing" in scene.follower.tally.problem
