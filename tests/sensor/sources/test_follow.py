import bz2
import gzip
import json
import lzma
import os
import shutil
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.sources.follow import ABSENT_SECONDS, LOSS_SECONDS, Follower
from exfilwatch.sensor.sources.rotation import zstd
from support.logs import START, TEXT_FORMATS, made_up, queries, written


class Scene:
    """A server that writes numbered queries, logrotate, and a follower that can be restarted."""

    def __init__(self, folder, form="zeek"):
        self.path, self.form = Path(folder) / "dns.log", form
        self.count = self.clock = 0
        self.follower = Follower(self.path)
        self.seen = []

    def append(self, data, path=None):
        with (path or self.path).open("ab") as file:
            file.write(data)
        self.touch(path or self.path)

    def touch(self, path):
        self.clock += 1  # real writes can fall in one tick of the file system's clock
        os.utime(path, (START + self.clock,) * 2)

    def lines(self, count, header):
        self.count += count
        return written(self.form, made_up(range(self.count - count, self.count)), header)

    def write(self, path=None):
        path = path or self.path
        self.append(self.lines(3, header=not path.exists() or not path.stat().st_size), path)

    def write_in_halves(self):
        self.write()
        data = self.lines(1, header=False)
        for half in (data[:14], data[14:]):
            self.restart()
            self.poll()
            self.append(half)

    def rename(self):
        self.path.rename(copy := self.path.with_name(f"dns.log.{self.clock}"))
        self.append(b"")
        return copy

    def copy_and_truncate(self):
        self.touch(shutil.copy(self.path, self.path.with_name(f"dns.2023-11-14-{self.clock}.log")))
        os.truncate(self.path, 0)
        self.touch(self.path)

    def compress(self):
        old = self.rename()
        packed = old.with_name(old.name + ".gz")
        packed.write_bytes(gzip.compress(old.read_bytes()))
        shutil.copystat(old, packed)
        old.unlink()

    def restart(self):
        position = json.loads(json.dumps(self.follower.position))
        self.follower.close()
        self.follower = Follower(self.path, TextOptions(), position)

    def step(self):
        if batch := self.follower.poll(0):
            self.seen += [int(ts - START) for ts in batch.ts]

    def poll(self):
        for _ in range(40):
            self.step()

    def check(self):
        self.poll()
        self.follower.close()
        assert self.seen == list(range(self.count))

    def archive(self, name, pack=bytes):
        """Rotate to any name. The copy gets the time of its making, as ZeekControl's does."""
        copy = self.path.parent / name
        copy.parent.mkdir(exist_ok=True)
        self.append(pack(self.path.read_bytes()), copy)
        self.path.with_name("new").touch()
        self.path.with_name("new").replace(self.path)
        self.touch(self.path)


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    scene.write()
    scene.poll()
    return scene


ACTIONS = [
    "write",
    "write",
    "write_in_halves",
    "rename",
    "copy_and_truncate",
    "compress",
    "restart",
    "step",
    "poll",
]


@pytest.mark.parametrize("form", TEXT_FORMATS)
@settings(max_examples=20)
@given(actions=st.lists(st.sampled_from(ACTIONS), max_size=14))
@example(actions=["rename", "write", "step", "copy_and_truncate", "rename"])
@example(actions=["rename", "write", "step", "compress", "restart", "copy_and_truncate"])
def test_no_gap_and_no_repeat_through_rotations_and_restarts(form, actions):
    with tempfile.TemporaryDirectory() as folder:
        scene = Scene(folder, form)
        for action in ["write", "poll", *actions, "write"]:
            getattr(scene, action)()
        scene.check()


def test_the_old_file_is_read_until_its_writer_moves(scene):
    old = scene.rename()
    scene.poll()
    scene.write(old)
    scene.write()
    scene.check()
    assert not scene.follower.tally.warnings
    assert scene.follower.tally.queries == 9


def test_a_copy_that_is_being_compressed_is_not_read_again(scene):
    old = scene.rename()
    scene.append(gzip.compress(old.read_bytes())[:-20], old.with_name(old.name + ".gz"))
    scene.poll()
    scene.write()
    scene.check()
    assert not scene.follower.tally.warnings


def test_other_logs_and_older_copies_are_left_alone(tmp_path):
    scene = Scene(tmp_path)
    foreign = written("zeek", made_up([99]))
    scene.append(foreign, tmp_path / "dns.log.9")
    scene.follower = Follower(scene.path)
    scene.write()
    scene.poll()
    scene.rename()
    scene.append(foreign, tmp_path / "dns-2.log")
    scene.write()
    scene.check()


@pytest.mark.parametrize("hole", [0, 2_000_000])
def test_truncation_is_seen_even_if_the_file_has_outgrown_its_old_size(scene, hole):
    scene.path.write_bytes(bytes(hole) + scene.lines(50, header=False))
    scene.check()
    assert "truncated or replaced" in scene.follower.tally.warnings[0]


def test_a_rotated_table_may_have_a_new_header_or_none(tmp_path):
    scene = Scene(tmp_path, "csv")
    scene.write()
    scene.poll()
    scene.rename()
    scene.append(scene.lines(2, header=False))
    scene.rename()
    scene.append(f"client;ts;qname\nh;{START + scene.count};a\n".encode())
    scene.count += 1
    scene.check()


def test_poll_waits_for_a_file_that_does_not_exist_yet(tmp_path):
    scene = Scene(tmp_path)
    assert scene.follower.poll(0) is None
    assert "waiting for dns.log" in scene.follower.tally.warnings[0]
    scene.restart()
    threading.Timer(0.05, scene.write).start()
    with closing(scene.follower):
        assert len(scene.follower.poll(10)) == 3


def test_an_ambiguous_date_stops_before_its_line_so_that_the_setting_recovers_it(tmp_path):
    path = tmp_path / "dns.csv"
    path.write_text("ts,client,qname\n1,h,a\n01/02/2024 10:00,h,b\n")
    with closing(Follower(path)) as follower:
        for _ in range(2):
            with pytest.raises(InputError, match="line 3"):
                follower.poll(0)
    with closing(Follower(path, TextOptions(date_order="dmy"), follower.position)) as follower:
        assert len(follower.poll(0)) == 2


@pytest.mark.parametrize(
    ("line", "warning"), [("hello\n", "a known DNS log"), ("dnsmasq[7]: cleared cache\n", "set log-queries")]
)
def test_a_file_that_grows_without_queries_says_why(tmp_path, line, warning):
    (tmp_path / "log").write_text(line * 300)
    with closing(Follower(tmp_path / "log")) as follower:
        assert follower.poll(0) is None
        assert warning in follower.tally.warnings[0]


def test_a_position_saved_before_a_format_had_state_still_opens(tmp_path):
    scene = Scene(tmp_path, "bind")
    scene.write()
    scene.poll()
    del scene.follower.position["parser"]["zeek"]
    scene.restart()
    scene.write()
    scene.check()


def test_a_folder_or_a_damaged_position_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a regular file"):
        Follower(tmp_path)
    with pytest.raises(InputError, match="position is damaged"):
        Follower(tmp_path / "log", position={"place": 3})


SCHEMES = {
    "xz": ("dns.log.{}.xz", lzma.compress),
    "bzip2": ("dns.log.{}.bz2", bz2.compress),
    "zstd": ("dns.log.{}.zst", zstd.compress),
    "olddir": ("rotations/dns.log.{}", bytes),
    "extension": ("dns.{}.log.gz", gzip.compress),
    "zeekcontrol": ("../2023-11-14/dns.0{0}:00:00-0{0}:59:59.log.gz", gzip.compress),
}


@pytest.mark.parametrize("stopped", [True, False])
@pytest.mark.parametrize(("name", "pack"), SCHEMES.values(), ids=SCHEMES)
def test_every_line_comes_once_through_each_scheme_of_rotation(tmp_path, name, pack, stopped):
    (tmp_path / "current").mkdir()
    scene = Scene(tmp_path / "current")
    scene.write()
    scene.poll()
    for number in (1, 2):
        scene.write()
        scene.archive(name.format(number), pack)
        scene.write()
        if not stopped:
            scene.poll()
    scene.restart()
    scene.check()
    assert not scene.follower.tally.problem


@pytest.mark.parametrize("has_read", [True, False])
@pytest.mark.parametrize("name", ["dns.log.1.lz4", "../elsewhere/dns.log.1"])
def test_a_rotation_that_cannot_be_followed_is_a_problem(tmp_path, name, has_read):
    (tmp_path / "current").mkdir()
    scene = Scene(tmp_path / "current")
    scene.write()
    scene.follower = Follower(scene.path)
    if has_read:
        scene.poll()
    scene.write()
    scene.archive(name)
    scene.write()
    scene.restart()
    scene.poll()
    assert scene.seen[-3:] == [6, 7, 8]
    assert "are lost" in scene.follower.tally.problem


def test_a_link_beside_the_log_leads_to_copies_in_any_folder(tmp_path):
    for folder in ("current", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "current" / "copies").symlink_to(tmp_path / "elsewhere")
    scene = Scene(tmp_path / "current")
    for number in (1, 2):
        scene.write()
        scene.archive(f"../elsewhere/dns.log.{number}")
    scene.write()
    scene.restart()
    scene.check()


@pytest.mark.parametrize(("folder", "is_lost"), [("../elsewhere", True), (".", False)])
def test_a_log_that_is_rotated_out_of_sight_before_its_turn_is_a_problem(tmp_path, folder, is_lost):
    (tmp_path / "current").mkdir()
    scene = Scene(tmp_path / "current")
    scene.write()
    scene.poll()
    scene.write()
    scene.archive(f"{folder}/dns.log.2")
    scene.write()
    scene.step()  # reads the rest of the first file
    scene.archive(f"{folder}/dns.log.1")
    scene.write()
    scene.poll()
    assert (6 not in scene.seen) == is_lost
    assert ("are lost" in scene.follower.tally.problem) == is_lost


def test_the_first_position_is_enough_to_find_what_is_rotated_later(tmp_path):
    scene = Scene(tmp_path)
    scene.append(written("zeek", made_up([99])), tmp_path / "dns.log.99")
    scene.write()
    scene.follower = Follower(scene.path)
    scene.rename()
    scene.write()
    scene.restart()
    scene.check()


def test_the_copies_of_another_server_are_left_alone(scene, tmp_path):
    (tmp_path / "other").mkdir()
    scene.rename()
    for name in ("dns.log", "dns.log.1"):
        scene.append(written("zeek", made_up([99])), tmp_path / "other" / name)
    scene.write()
    scene.check()


def test_a_removed_log_is_a_problem_until_it_is_back_and_a_loss_for_a_day(scene):
    clock = [0.0]
    scene.follower = Follower(scene.path, position=scene.follower.position, now=lambda: clock[0])
    scene.poll()
    scene.path.unlink()
    scene.poll()
    assert not scene.follower.tally.problem
    clock[0] += ABSENT_SECONDS + 1
    scene.poll()
    assert "dns.log: the log is missing" in scene.follower.tally.problem
    scene.write()
    scene.poll()
    assert not scene.follower.tally.problem
    scene.path.write_bytes(scene.lines(9, header=True))
    scene.poll()
    assert "are lost" in scene.follower.tally.problem
    clock[0] += LOSS_SECONDS
    scene.check()
    assert not scene.follower.tally.problem


@pytest.fixture
def in_los_angeles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/Los_Angeles")
        time.tzset()
        yield
    time.tzset()


def test_a_followed_log_is_in_the_hosts_zone_and_a_replayed_one_in_utc(tmp_path, in_los_angeles):
    log = written("bind", made_up([0]))
    (tmp_path / "log").write_bytes(log)
    with closing(Follower(tmp_path / "log")) as follower:
        assert follower.poll(0).ts.tolist() == [START + 8 * 3600]
    with closing(Follower(tmp_path / "log", TextOptions("UTC"))) as follower:
        assert follower.poll(0).ts.tolist() == [START]
    assert queries(log)[0].ts == START
