import gzip
import json

import pytest

from exfilwatch.appliance.service import past_logs
from exfilwatch.appliance.store import cases, drift, reviews
from exfilwatch.sensor.errors import InputError
from support.receivers import http_receiver
from support.service import stepped
from support.sites import wordy
from support.traffic import DAY, HOUR, START, ordinary, tunnel, write_table

MIDNIGHT = START // DAY * DAY


def day(number):
    hours = range(24 * number, 24 * (number + 1))
    return [one for at in hours for one in wordy(f"hour{at}.com", f"10.0.5.{at}", MIDNIGHT + at * HOUR)]


def test_past_logs_calibrate_and_give_reviews_from_every_day_but_no_alert(tmp_path):
    old = tunnel("old.com", start=MIDNIGHT + 600)
    write_table(tmp_path / "dns.tsv.1", sorted([*old, *(one for number in range(4) for one in day(number))]))
    log = write_table(tmp_path / "dns.tsv", day(4))
    past = past_logs.expand([tmp_path / "dns.tsv.*"])
    with stepped(tmp_path, follow=[log], past=past) as service:
        assert service.status().standing == "watching"
        assert [case.domains for case in service.cases()] == [["old.com"]]
        assert service.read(cases.count, cases.Filter(waiting=True)) == 1
        assert {(one.evidence.last - MIDNIGHT) // DAY for one in service.read(reviews.waiting)} == set(
            range(5)
        )
        scored = service.status().counts["scored"]
        new = tunnel("new.com", client="10.0.0.6", start=MIDNIGHT + 5 * DAY - 900)
        with log.open("a") as file:
            file.write(write_table(tmp_path / "new.tsv", new).read_text().partition("\n")[2])
        service.await_case("new.com")
        service.stop()
        assert [event.case.domains for event in service.events("opened")] == [["new.com"]]
        assert service.status().counts["scored"] == scored + len(new)
    with stepped(tmp_path, follow=[log], past=past) as service:
        assert "past logs are not read" in service.log()
        assert len(service.events("past logs read")) == 1


def test_a_week_of_rotated_copies_is_learned_and_only_what_is_new_reaches_an_output(tmp_path):
    for number in range(6):
        leak = tunnel(f"old{number}.com", client=f"10.0.6.{number}", start=MIDNIGHT + number * DAY + 600)
        table = write_table(tmp_path / "day.tsv", sorted([*leak, *day(number)]))
        (tmp_path / f"dns.tsv.{6 - number}.gz").write_bytes(gzip.compress(table.read_bytes()))
    log = write_table(tmp_path / "dns.tsv", day(6))
    past = past_logs.expand([tmp_path / "dns.tsv*"])
    with (
        http_receiver() as siem,
        stepped(tmp_path, f'[outputs]\nwebhook = "{siem.url}"', follow=[log], past=past) as service,
    ):
        assert len(service.cases()) == 6
        days = {(one.evidence.last - MIDNIGHT) // DAY for one in service.read(reviews.waiting)}
        assert days == set(range(7))
        new = tunnel("new.com", client="10.0.0.6", start=MIDNIGHT + 7 * DAY - 900)
        with log.open("a") as file:
            file.write(write_table(tmp_path / "new.tsv", new).read_text().partition("\n")[2])
        service.wait(lambda: "new.com" in json.dumps(siem.taken), "the new alert")
    assert not [number for number in range(6) if f"old{number}.com" in json.dumps(siem.taken)]


def test_a_pattern_that_names_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file or folder to learn from"):
        past_logs.expand([tmp_path / "dns.log*"])


@pytest.mark.process
def test_a_day_whose_diagnosis_a_stop_cut_short_is_diagnosed_after_the_restart(tmp_path):
    queries = [*day(0), *day(1), *ordinary(MIDNIGHT + 2 * DAY, 5)]
    log = write_table(tmp_path / "dns.tsv", queries)
    with stepped(tmp_path, follow=[log]) as service:
        service.service._diagnoses.work = lambda: None
        service.await_scored(len(queries))
        service.stop()
    with stepped(tmp_path, follow=[log]) as service:
        (found,) = service.wait(lambda: service.read(drift.diagnoses, 10))
        assert (found.occasion, found.ts // DAY) == ("day", MIDNIGHT // DAY + 2)
