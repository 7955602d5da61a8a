"""Measures a model on labelled traffic, beside baselines that only count.

    evaluator      runs each stream through a fresh pipeline and through the baselines
    baselines      detectors that count a domain's distinct subdomains, or their bytes
    ground_truth   one stream's labels, and the judging of cases against them
    metrics        the result, as plain data that adds up over files

Rates per query are counted as the batches pass. Cases are judged when the stream has ended, since a
case can grow and merge until then. Each detector's cases are first cut down to the same `Claim`, so
that one judge serves the forest and the baselines alike.

`ground_truth`, and so `evaluator`, imports pandas, which is slow to load. Code that only shows a
result needs `metrics` alone. docs/evaluation.md defines each measure.
"""
