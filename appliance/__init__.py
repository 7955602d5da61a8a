"""Everything that does I/O for a user: the layers below this one compute, and this one runs them.

    cli        the `exfilwatch` command
    service    `exfilwatch run`: reads sources, drives the pipeline and the loop, writes the store
    store      all that outlives the service, in SQLite or PostgreSQL
    web        the console, the JSON API, offline reports, and the charts that those share
    archive    every recent query, as Parquet, and the searches of it
    incident   what a case carried out, who else is in it, and the hand-off
    outputs    events for other systems: a file, syslog, a SIEM, a webhook, chat and mail
    blocking   response policy zones for the resolver
    fleet      sensors, workers and a hub, for more traffic than one machine can score
    demo       a simulated network, for a first look

The parts meet in the store. The service writes cases and its status there; the shell and the console
write labels and requests there; each output reads events from there. So a command works whether or
not the service is running, and a slow console or SIEM never holds up scoring.

`settings` joins flags, the environment (`variables`) and the TOML file. `atomic_file` writes a file whole
or not at all. `tls` makes the context of every TLS client.
"""
