"""Answering an incident: what left, who else is in it, and the hand-off. See docs/incidents.md.

    findings      what has been found about a case, and how that changes the case
    contents      what left: a case's payloads, and the severities that they allow
    zones         the narrowest zones of a tunnel
    sightings     the other hosts that asked under those zones
    wording       the sentences that the terminal, the console, reports and events share

Those need a case's queries, which come from one of two places:

    investigator  in the service, says which cases are due; an `examination` reads the archive for one
    histories     when the domains of cases and reviews were first asked for, and by how many hosts
    listed_zones  opens a case for the hosts that asked under a zone of the users' list
    recorder      in `replay`, keeps queries in bounded memory; `replayed` examines each case with them

`indicators` and `host_table` read what users supply. `stix` and `extraction` write what is handed off.

The pipeline knows nothing of findings. The store applies them whenever it saves a case or an event.
A payload's content is only in the table `payloads` and in extracted files. Findings hold kind and size.
"""
