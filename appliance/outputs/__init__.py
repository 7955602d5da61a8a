"""Telling other systems about cases, drift and models.

The service only adds events to the store. `delivery` gives each output a thread that reads them in
order, gathers a flood into digests (`pacing`), and records how far it got once the output has taken
them. So an output that is down holds up nothing else, and gets all that it missed when it is back.
`ecs` and `cef` are the formats; `file`, `syslog` and `webhook` are the outputs.
"""
