from exfilwatch.appliance import fleet, options


def worker(config: options.Config = None) -> None:
    """Score a share of a fleet's queries. It keeps nothing on its own disk."""
    fleet.require_extra()
    from exfilwatch.appliance import running, settings, terminal
    from exfilwatch.appliance.fleet.worker import Worker

    one = Worker(settings.load(config))
    running.begin()
    running.stop_on_signals(one.stop)
    terminal.say(f"This is worker {one.name}; it starts scoring when it hears from the hub")
    one.run()
