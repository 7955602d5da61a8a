"""From batches of queries to cases, and the signs that the model has gone blind. Nothing here does I/O.

`pipeline.Pipeline` joins two stages:

    first_stage    features and a score for each query, from the forest in `model/`
    second_stage   scored queries become `evidence/`, on which `rules/` open `cases/`

The first stage needs only one domain's traffic, so a fleet splits it by domain among workers. The
second pools evidence across domains and clients, so it runs in one place.

`drift/` watches the evidence: its monitor raises the alarm, its reviews ask for the labels that teach
most, and its diagnosis says what changed. `payload/` puts a case's names back together into its data.

`policy` is what a site's settings say, and `thresholds` holds every number between a score and a case.
"""
