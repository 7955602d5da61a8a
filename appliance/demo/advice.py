"""What to tell the newcomer, given where the story and the loop stand."""

from sqlalchemy import Connection

from exfilwatch.appliance.cli.output.terminal import counted
from exfilwatch.appliance.demo.story import HIDING_DAY, Story
from exfilwatch.appliance.store import models, queue, status
from exfilwatch.appliance.store.cases import Filter
from exfilwatch.appliance.store.guide import Guide
from exfilwatch.appliance.store.queue import Item
from exfilwatch.datasets.network.days import DAY
from exfilwatch.detector.cases.case import iso_time
from exfilwatch.trainer.loop.events import Phase
from exfilwatch.trainer.loop.needs import FEWEST_LABELS
from exfilwatch.trainer.loop.ports import Version

_ORDINARY, _HIDING, _RETRAINING, _RECOVERED = range(4)  # see `guide.STEPS`
_REVIEWS = "/?view=reviews", "Open the reviews"
_ITEMS = 100
_HOW = "Many names made of three-letter words are exfil (press e). The rest are benign (b)."


def advise(connection: Connection, story: Story) -> Guide:
    latest = status.read(connection)
    versions = models.versions(connection)
    assert latest, "a service reports as it starts"
    items = queue.find(connection, "all", Filter(), _ITEMS)
    reviews = [item for item in items if item.kind == "review"]
    if latest.standing == Phase.TRAINING:
        text = "A new model is being fitted on your labels. It must pass the gate to replace the old one."
        return Guide(
            _RETRAINING, "Retraining: this takes a few moments", f"{text} Scoring goes on meanwhile."
        )
    if any(version.parent and not version.objections for version in versions):
        return _recovered(models.current(connection), items, story)
    if not reviews:
        return _before_reviews(latest.traffic_time or story.start, story)
    return _correction(reviews, latest, story) or _labelling(latest, versions[-1])


def _before_reviews(now: float, story: Story) -> Guide:
    if now >= story.hiding_since:
        text = (
            "The tunnels now use short, wordy names, and no case opens. The daily reviews come in a moment."
        )
        return Guide(_HIDING, f"Day {HIDING_DAY}: the attacker changes tactics", text)
    return Guide(
        _ORDINARY,
        f"Day {int((now - story.start) // DAY) + 1} on a simulated network of {story.hosts} hosts",
        "A day passes in seconds. This model knows only loud tunnels, and opens a case for each. "
        f"On day {HIDING_DAY} the attacker changes tactics.",
    )


def _labelling(latest: status.Status, newest: Version) -> Guide:
    if latest.standing != Phase.DRIFT:
        title = f"The attacker has changed tactics: label {FEWEST_LABELS} reviews"
        return Guide(
            _HIDING, title, f"The model misses the new tunnels, but asks for reviews. {_HOW}", *_REVIEWS
        )
    wanted = latest.waiting_for.rpartition("; ")[2]
    if newest.objections:
        text = f"The gate kept the old model: {newest.objections[0]}. More labels give it another try."
        return Guide(_HIDING, f"Not good enough yet: {wanted}", text, "/", "Open the queue")
    return Guide(_HIDING, f"Drift is confirmed: {wanted}", f"Go on down the list. {_HOW}", *_REVIEWS)


def _correction(reviews: list[Item], latest: status.Status, story: Story) -> Guide | None:
    """The simulation knows the truth, so it can point out what would keep the model from recovering."""
    labelled = [item for item in reviews if item.verdict]
    is_stuck = latest.standing != Phase.DRIFT and len(labelled) >= FEWEST_LABELS
    is_found = any(item.verdict == "exfil" and _hides(item, story) for item in reviews)
    for item in reviews:
        name = item.domains[0] if item.domains else "That one"
        path = f"/cases/{item.id}"
        if item.verdict == "exfil" and not _hides(item, story):
            text = "In this simulation it is ordinary traffic. Labels can be corrected: label it benign."
            return Guide(_HIDING, f"Look again at {name}", text, path, "Open it")
        if _hides(item, story) and (item.verdict in ("benign", "unsure") or (is_stuck and not is_found)):
            text = "In this simulation it is a tunnel: its names spell out data. Label it exfil."
            return Guide(_HIDING, f"Look again at {name}", text, path, "Open it")
    return None


def _recovered(current: Version, items: list[Item], story: Story) -> Guide:
    if not current.parent:
        text = "New hidden tunnels go unseen again. Cases and labels stay, and Models can switch back."
        return Guide(_RECOVERED, "Rolled back to the first model", text, "/models", "Open Models")
    hidden = [item for item in items if _hides(item, story)]
    reviewed = {item.domains[0] for item in hidden if item.kind == "review" and item.verdict == "exfil"}
    found = sum(item.kind == "case" and item.domains[0] not in reviewed for item in hidden)
    return Guide(
        _RECOVERED,
        f"Model {current.number} is in, and has found {counted(found, 'tunnel')} that you never labelled",
        "It passed the gate and scored the last week again, so what had leaked is now in the queue. "
        "Open a case and block it, or see the gate's figures and roll back under Models.",
        f"/?since={iso_time(story.hiding_since)[:10]}",
        "See the new cases",
    )


def _hides(item: Item, story: Story) -> bool:
    return not story.hidden.isdisjoint(item.domains)
