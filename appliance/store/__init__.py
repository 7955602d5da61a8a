"""All that must outlive the service, and the only way that the shell and the console talk to it.

`database.Database` gives connections. Every other module is one noun, with functions that take a
connection, so that a caller decides what happens in one transaction:

    with database.writing() as connection:
        labels.add(connection, case_id, "exfil", who)

The modules, by what they hold:

    What the detector found   cases, reviews, near_misses, context, drift, events; `queue` joins the first two
    What a case involves      findings, hosts
    What people decided       labels, label_history, allowed, blocks, indicators, requests
    What follows from labels  verdicts, misses, doubts
    The service               status, models, loop_store, deliveries, guide
    Who may, and who did      users, audit
    Underneath                schema, migrations, keyvalue, blobs, typed, retention, to_postgres

Bad input raises `InputError`. A store that can't be read or written raises `StoreError`, an outage.

Times are seconds since the epoch. Those of cases, reviews, readings, versions and diagnoses are the
traffic's; those of what people do are the wall clock's.
"""
