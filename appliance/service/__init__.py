"""The running appliance. `service.Service` only wires these parts together.

    ports            what the service is given: an `Input` and a `CheckpointStore`
    state_folder     the folder's lock and its store; `startup` finds the model and the checkpoint
    local_input      the input of one appliance; `sources` reads each source in a thread of its own
    past_logs        learning from old logs, before the first live query
    state            the pipeline, and all else that is learned from traffic; `checkpoint` is its file
    jobs/            what runs between batches: writing cases, the loop, diagnoses and investigations
    archiving        every scored query into the archive; after a crash, live sources' back out of it
    store_access     backs off from a store that fails, so that detection goes on
    checkpointer     decides when a checkpoint is safe, and writes it beside the scoring
    free_memory      gives what the allocators hold in vain back to the system
    status/          its problems, its status and its metrics

One thread calls `Service.step`, which scores what has arrived and then runs the jobs that are due. Only
that thread touches the pipeline, so it needs no lock. The shell and the console (`http`) reach the
pipeline only through the store.

After a crash the store is ahead of the checkpoint. Followed files are read again from the
checkpoint's positions, and a case that then opens again takes the id that it has in the store.
"""
