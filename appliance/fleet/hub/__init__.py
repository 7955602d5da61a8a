"""The hub: the ordinary service, given another input and another checkpoint store.

    hub            puts the parts together, and hands the current model to the workers
    lease          stands by while another hub leads, and then claims the store
    report_input   the service's input, made of the next three
    collector      reads every partition's reports, in a thread of its own
    merge          puts the reports in time order, with each query once
    stage_two      gives each client its site, and runs the pipeline's second stage
    checkpoints    the service's checkpoint store, in JetStream
    site_searches  asks every site's archive, and puts the replies together
    overview       the state of sensors, workers and standbys, for the status

Heartbeats decide when a standby takes over, but safety doesn't rest on them. Each takeover raises a
term in PostgreSQL, and every write checks that term, so a hub that was only frozen can't write again.
"""
