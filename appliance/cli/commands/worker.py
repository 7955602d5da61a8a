"""`exfilwatch worker`: the first stage, for a share of a fleet's queries."""

from exfilwatch.appliance import fleet
from exfilwatch.appliance.cli import options


def worker(config: options.Config = None) -> None:
    """Score a share of a fleet's queries. It keeps nothing on its own disk."""
    fleet.require_extra()
    from exfilwatch.appliance import settings
    from exfilwatch.appliance.cli import daemon
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.fleet.worker.worker import Worker

    one = Worker(settings.load(config))
    daemon.begin()
    daemon.stop_on_signals(one.stop)
    terminal.say(f"This is worker {one.name}; it starts scoring when it hears from the hub")
    one.run()
