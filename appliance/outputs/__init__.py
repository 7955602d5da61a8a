"""Telling other systems about cases, verdicts, drift and models.

The service only adds events to the store. `delivery` gives each output a thread, in which a `courier`
reads the events in order, gathers a flood into digests (`pacing`), and records how far it got once the
output has taken them (`progress`). So an output that is down holds up nothing else, and gets all that it
missed when it is back. A message that the receiver refuses for good is set aside, and the rest go on.
While the store can't be written, the service hands its notices to `delivery` directly.

    message                     one event or a digest, and what every format says about it
    ecs, cef, prose             the formats: for programs, for syslog, and for people
    base, destination           what every output is, and its settings
    endpoint                    one HTTP request, and what its answer means
    file, syslog, webhook,      the outputs; `chat` is Slack, Teams and e-mail
    splunk, elastic, chat

To add an output, write one module with an `Output` and a `Kind` that describes its settings, and name
the `Kind` in `settings.KINDS`. `webhook` is a short example.
"""
