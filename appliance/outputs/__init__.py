"""Telling other systems about cases, drift and models.

The service only adds events to the store. `delivery` gives each output a thread that reads the events
in order, gathers a flood into digests (`pacing`), and records how far it got once the output has taken
them. So an output that is down holds up nothing else, and gets all that it missed when it is back.

    message                one event or a digest, and what both formats say about it
    ecs, cef               the formats
    base                   what every output is, and the settings that outputs share
    file, syslog, webhook  the outputs

To add an output, write one module with two classes: an `Output`, and a subclass of `SharedSettings`
with the output's settings and an `outputs` method. Then name the second class among the bases of
`settings.OutputSettings`. `webhook` is a short example.
"""
