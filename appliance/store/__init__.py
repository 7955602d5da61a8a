"""All that must outlive the service, and the only way that the shell and the console talk to it.

`database.Database` gives connections. Every other module is one noun, with functions that take a
connection, so that a caller decides what happens in one transaction:

    with database.writing() as connection:
        labels.add(connection, case_id, "exfil", who)

Times are seconds since the epoch. Those of cases, reviews, readings, versions and diagnoses are the
traffic's; those of what people do are the wall clock's.
"""
