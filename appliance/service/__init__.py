"""The running appliance. `service.Service` puts these together:

    feeds      a thread for each source, with a bounded queue, so that reading never waits for scoring
    scoring    the pipeline, and all else that is learned from traffic; `checkpoint` keeps it on disk
    background when domains were first seen, and what is usual here, for the page of a case
    recording  cases and their notices, into the store
    loop_runner   the loop: labels and requests in; reviews, alarms and swaps out
    diagnoses  each day's and each alarm's; like retraining, they are computed in a process `apart`
    health     the status, which the shell and /healthz read
    web        the HTTP server

Scoring, recording and loop_runner take turns in one thread, so the pipeline needs no lock. The shell
and the console reach them only through the store.

After a crash the store is ahead of the checkpoint. Followed files are read again from the
checkpoint's positions, and a case that then opens again takes the id that it has in the store.
"""
