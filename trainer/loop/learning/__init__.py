"""From labels to a better model, and the test that it must pass. A `Job` goes in and an `Outcome` comes out.

Nothing here touches the pipeline or the store, so the service runs it in another process.

    retraining   one attempt, step by step
    lessons      what each label has to teach, and which kinds of mistake a model makes on them
    doubt        the labels that disagree with the rest, which are set aside
    teaching     grafts the other lessons onto the first model
    gate         whether the new model gains on channels that it has not seen, and loses on none
    upgrading    the same for a site's labels on a new release's model
    thresholds   every tuned number of these
"""
