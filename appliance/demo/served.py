"""`exfilwatch demo --serve`: the real service and console on a simulated network, with a guide.

`story` is the traffic, and `advice` tells the newcomer what is happening. Nothing is staged beyond
those: reviews, retraining, the gate and the swap are the service's own.
"""

import signal
import tempfile
import threading
from pathlib import Path

from exfilwatch.appliance import settings
from exfilwatch.appliance.cli.output import terminal
from exfilwatch.appliance.demo import advice
from exfilwatch.appliance.demo.story import Story
from exfilwatch.appliance.service.local_input import LocalInput
from exfilwatch.appliance.service.service import Service
from exfilwatch.appliance.store import audit, guide, users
from exfilwatch.appliance.store.database import StoreError
from exfilwatch.trainer.loop.asking import DAILY_REVIEWS

_USER = "demo"
_GUIDE_SECONDS = 0.5  # between updates of the guide
_HOLD_SECONDS = 7200  # of traffic into the hiding day, by when that day's own reviews would have been chosen


def serve(listen: str | None) -> None:
    """Until interrupted. By default on a free port of loopback."""
    # Only the address is taken: the environment may name a real store, source or SIEM.
    address = settings.load(None, listen=listen or "127.0.0.1:0").listen
    # No review is asked for until the attacker hides, so that the newcomer's are the first.
    own = settings.Settings.model_construct(listen=address, daily_reviews=0)
    terminal.say("Fitting a model that knows only loud tunnels, on a simulated network...")
    story = Story()
    model, base = story.first_model()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="exfilwatch-demo-") as folder,
        Service(Path(folder), own, LocalInput(own, [story]), model=model, base=base) as service,
    ):
        _run(service, story)
    terminal.say("The demo has ended, and its files are deleted.")


def _run(service: Service, story: Story) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: service.stop())
    with service.database.writing() as connection:
        users.add(connection, _USER, "admin", audit.SERVICE)
        guide.write(connection, advice.advise(connection, story))
        link = service.url + users.link_path(users.new_pass(connection, _USER))
    terminal.say("Open this link, which signs you in. Ctrl-C ends the demo.")
    print(link, flush=True)
    ended = threading.Event()
    thread = threading.Thread(target=_guide, args=(service, story, ended), name="guide")
    thread.start()
    try:
        service.run()
    finally:
        ended.set()
        thread.join()


def _guide(service: Service, story: Story, ended: threading.Event) -> None:
    while not ended.wait(_GUIDE_SECONDS):
        if story.is_held and service.loop.now >= story.hiding_since + _HOLD_SECONDS:
            service.loop.asking.daily = DAILY_REVIEWS
            story.is_held = False
        try:
            with service.database.reading() as connection:
                shown = guide.read(connection)
                latest = advice.advise(connection, story)
            if latest != shown:
                with service.database.writing() as connection:
                    guide.write(connection, latest)
        except StoreError:  # the service reports it, and the next turn tries again
            continue
