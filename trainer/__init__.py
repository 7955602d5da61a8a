"""Everything that fits a model or measures one. Scoring needs none of it.

    training/     rows and bags of names in, a model out: fitting, grafting and augmentation
    loop/         the state machine from alarm to swap, with retraining and the gate
    evaluation/   a model's recall and false cases on labelled traffic, beside simple baselines
    study/        the loop on traffic whose attacker changes, with a simulated analyst
    shipped/      the recipe of the model and the base set that ship; `starter` runs it

`training` is what the others fit with. The loop decides when to fit, and whether the result may replace
the current model. The service and the study both drive that loop, so the study measures what is deployed.

scikit-learn fits the forests. What leaves this layer is a `detector.model.file.Model`, which is plain
arrays, so the detector scores without scikit-learn.
"""
