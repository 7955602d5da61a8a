"""What the service does between batches.

    schedule         the periodic jobs, on the clock that the service is given
    case_writer      cases and their notices, into the store; `usual_features` adds their background
    loop_runner      the loop: labels and requests in; reviews, alarms and swaps out
    diagnosis_jobs   each day's and each alarm's diagnosis
    rescoring_job    after a swap, the archive's last week through the new model
    investigations   payloads and other hosts of cases
    near_miss_job    stores what nearly was a case

Scoring waits while a job runs. So a job hands slow work to a thread (`background_task`) or to a process
(`subprocess_call`), and picks up the result on a later turn.
"""
