"""A site's labels on a new release's model. Like retraining, it touches nothing."""

from dataclasses import replace

from exfilwatch.trainer.loop.learning.retraining import Job, Outcome, judge_model, retrain
from exfilwatch.trainer.training.dataset import TrainingSet


def refit(job: Job, base: TrainingSet | None = None) -> Outcome:
    """Teach `job.first`, the new model, what it lacks of the labels; then hold it against the current one."""
    taught = retrain(replace(job, model=job.first), base)
    if not taught.ruling.passed:  # it knows them already, or they would harm it
        return judge_model(job, job.first, base)
    return judge_model(job, taught.model, base)._replace(fitted=taught.fitted)
