"""The running appliance. `service.Service` only wires these parts together.

    ports            what the service is given: an `Input` and a `CheckpointStore`
    state_folder     the folder's lock and its store; `startup` finds the model and the checkpoint
    local_input      the input of one appliance; `sources` reads each source in a thread of its own
    past_logs        learning from old logs, before the first live query
    state            the pipeline, and all else that is learned from traffic; `checkpoint` is its file
    schedule         the periodic jobs, on the clock that the service is given
    case_writer      cases and their notices, into the store; `usual_features` adds their background
    loop_runner      the loop: labels and requests in; reviews, alarms and swaps out
    diagnosis_jobs   each day's and each alarm's diagnosis; like retraining, a `subprocess_call`
    archiving        every scored query into the archive; after a crash, live sources' back out of it
    rescoring_job    after a swap, the archive's last week through the new model
    investigations   payloads and other hosts of cases; `near_miss_job` stores what nearly was a case
    store_access     backs off from a store that fails, so that detection goes on
    checkpointer     decides when a checkpoint is safe, and writes it beside the scoring
    free_memory      gives what the allocators hold in vain back to the system
    status_report    the status that the shell and /healthz read, with the problems from `health`

One thread calls `Service.step`, which scores what has arrived and then runs the jobs that are due. Only
that thread touches the pipeline, so it needs no lock. The shell and the console (`http`) reach the
pipeline only through the store.

After a crash the store is ahead of the checkpoint. Followed files are read again from the
checkpoint's positions, and a case that then opens again takes the id that it has in the store.
"""
