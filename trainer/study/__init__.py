"""The drift study: a model meets a kind of exfiltration that it was not fitted on.

    traffic        the days: benign queries and fresh attackers, simulated or from `recordings`
    first_models   what a run starts from: a model of loud tunnels, or a full one without some family
    design         how a day is measured, beside a model that is never retrained
    experiment     the product's own loop, with an `analyst` who answers only what is put to it
    published      the case study's design, on `textbook_md3`
    result         what happened, day by day and in sum

The truth reaches only the analyst and the measures, never the pipeline or the gate. The analyst gives
one label at a time and may err, and the traffic goes on while a model is being fitted.
"""
