"""What left: a case's names put back together into the data that they carried.

`recovery.recover` takes one case's queries and returns its payloads. Nothing here does I/O.

Each client's names go first to `tools`, which know dnscat2, iodine and dns2tcp by their framing.
The other names are read by structure alone, in four steps:

    layouts    which part of a name is data, and which parts are fields around it
    streams    which field names a session and which counts; `counters` and `headers` find the counter
    transfers  the pieces of one file in order, without retries, and with the gaps known
    recipes    which of the `encodings`, name by name or joined, and what to trim from each piece

`decimals` first respells names that write their bytes in decimal.
Where structure leaves a choice, `kinds` says which result looks most like a file or like text.
`nesting` takes off inner encodings, and `credibility` drops what ordinary names decode to.
`payload` holds the result, and `severity` says what the result means for the case.
`legibility` keeps names that anyone could decode out of events and reports.

A payload is written by an attacker. Its bytes are compared with patterns and never unpacked,
decompressed, rendered or run. Only `Payload.data` and `Payload.escaped` hold content.
"""
