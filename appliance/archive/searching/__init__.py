"""Questions to the archive, of one appliance or of a whole fleet.

    hunt            `Archive` and `Hunt`: all that commands and pages call. Each search is audited
    search          which queries are wanted; `answers` has what comes back, and how complete it is
    engine          one folder's answer to a question, from DuckDB; `statements` has the SQL
    relay           in a fleet, the same questions and replies as bytes, by way of the hub
    channel_review  puts any channel that was found up for a label

A search takes no lock, and any thread or process may make one. Every answer says how far back it looked.
"""
