"""Labels are the truth: an undo takes back all that a label caused, and nothing depends on the way there."""

import random
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.service.jobs.case_writer import CaseWriter
from exfilwatch.appliance.service.jobs.loop_runner import LoopRunner
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.store import cases, label_history, labels, models, queue, reviews
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.ports import Version
from support.console import Console, chromium, tab
from support.service import ManualClock, stepped
from support.sites import review_of, wordy
from support.traffic import START, batch_of, feed, starter, tunnel, write_table

LOUD = [(f"loud{at}.com", f"10.0.1.{at}") for at in range(5)] + [("loud0.com", "10.0.1.9")]
WORDY = [("wordy0.com", "10.0.2.1"), ("wordy1.com", "10.0.2.1"), ("wordy2.com", "10.0.2.2")]
VERDICTS = ("exfil", "benign", "benign", "unsure", "withdrawn")


def traffic(start=START):
    queries = [query for domain, client in LOUD for query in tunnel(domain, client=client, start=start)]
    queries += [query for domain, client in WORDY for query in wordy(domain, client, start)]
    return sorted(queries)


class Rig:
    """The service's store, pipeline and loop, with no sources and no retraining."""

    def __init__(self, database):
        self.database = database
        self.pipeline = Pipeline(starter())
        notices = feed(self.pipeline, batch_of(traffic()))
        asked = [review_of(self.pipeline, domain) for domain, _ in WORDY]
        self.subjects = [case.id for case in self.pipeline.cases.all()] + [review.id for review in asked]
        with database.writing() as connection:
            models.add(connection, Version(1, None, 0, "the first model"), starter())
            reviews.add(connection, asked)
        self._start()
        self._writer.note(notices)
        self.step()

    def restart(self):
        self.pipeline = Pipeline.restore(self.pipeline.save(), starter())
        self._start()
        self.step()

    def step(self):
        self._runner.listen()
        self._writer.collect(at_once=True)
        self._writer.write_all()
        self._runner.commit()

    def label(self, subject, verdict, clients=()):
        with self.database.writing() as connection:
            held = labels.in_force(labels.history(connection, subject))
            replaces = next((one.id for one in held if one.clients == list(clients)), None)
            number = labels.add(connection, subject, verdict, "ana", replaces=replaces, clients=clients)
        self.step()
        return number

    def undo(self, number):
        with self.database.writing() as connection:
            labels.undo(connection, number, "ana")
        self.step()

    def picture(self):
        """A case that labels made is named by its channels, since its id is that of the first of them."""
        with self.database.reading() as connection:
            stored = cases.find(connection, cases.Filter())
            to_do = {item.id for item in queue.find(connection, "todo", cases.Filter(), 100)}
        return {
            "stored": sorted(
                (sorted(one.domains), one.clients, one.queries, one.state, str(verdict))
                for one, verdict in stored
            ),
            "held": sorted((sorted(one.domains), one.queries) for one in self.pipeline.cases.all()),
            "to do": to_do,
            "drift": self._runner.loop.standing(),
        }

    def flagged_but_quiet(self):
        feed(self.pipeline, batch_of(traffic(START + 600)))
        return self.pipeline.counts()["flagged but like a benign label"]

    def _start(self):
        self._writer = CaseWriter(self.database, TrafficState(self.pipeline))
        self._runner = LoopRunner(self.database, self.pipeline, Policy(), 10, None, ManualClock())


@contextmanager
def rig_in(folder):
    folder.mkdir()
    with closing(Database.create(folder)) as database:
        yield Rig(database)


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_undos_and_restarts_agree_with_a_state_rebuilt_from_the_labels(tmp_path, seed):
    rng = random.Random(seed)
    done = []
    with rig_in(tmp_path / "lived") as lived, rig_in(tmp_path / "rebuilt") as rebuilt:
        for turn in range(40):
            if turn % 13 == 12:
                before = lived.picture()
                lived.restart()
                assert lived.picture() == before
            elif done and rng.random() < 0.3:
                number, before = done.pop()
                lived.undo(number)
                assert lived.picture() == before
            else:
                subject = rng.choice(lived.subjects)
                clients = (
                    rng.choice([(), (), ("10.0.1.0",), ("10.0.1.9",)]) if subject == lived.subjects[0] else ()
                )
                before = lived.picture()
                try:
                    done.append((lived.label(subject, rng.choice(VERDICTS), clients), before))
                except InputError as error:
                    assert "to withdraw" in str(error)
        with lived.database.reading() as connection:
            for label in sorted(label_history.all_in_force(connection)):
                rebuilt.label(label.subject, label.verdict, label.clients)
        assert lived.picture() == rebuilt.picture()
        assert lived.flagged_but_quiet() == rebuilt.flagged_but_quiet()


@pytest.mark.system
def test_in_a_browser_undoing_any_label_leaves_the_queue_the_cases_and_the_drift_as_they_were(tmp_path):
    queries = [*traffic(), *wordy("late.com", "10.0.2.3", START + 3000)]
    log = write_table(tmp_path / "dns.tsv", queries)
    with stepped(tmp_path, follow=[log]) as service, chromium() as browser:
        service.await_scored(len(queries))
        review = service.wait(lambda: service.read(reviews.waiting))[0]

        def picture():
            listed = [service.read(queue.find, view, cases.Filter(), 100) for view in ("todo", "all")]
            # Payloads are put together in the background, whatever the labels say.
            held = [replace(case, zones=[], payloads=[]) for case in service.cases()]
            return listed, held, service.status().standing, service.status().waiting_for

        def settle():
            for _ in range(3):
                service.step()

        settle()
        before = picture()
        with tab(browser, Console(service.database, service.url).pass_of("ana", "analyst")) as page:
            for subject in (review.id, service.cases()[0].id):
                for key in "ebu":
                    page.locator(f"#row-{subject} .why").click()
                    page.keyboard.press(key)
                    expect(page.locator(f"#row-{subject}")).to_have_count(0)
                    settle()
                    is_miss = (subject, key) == (review.id, "e")
                    assert (service.status().standing == "drift") == is_miss
                    assert len(service.cases()) == len(before[1]) + is_miss
                    page.keyboard.press("z")
                    expect(page.locator(f"#row-{subject}")).to_have_count(1)
                    settle()
                    assert picture() == before
