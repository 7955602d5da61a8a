"""What changed between two windows of traffic, how much, of which kind, and who is behind it.

Collecting is cheap. A `window.Window` is filled while scoring, with numpy alone. It holds bounded
samples of queries (`sample`), counts by time and score (`timeline`), and counts of faults (`quality`).

Comparing takes seconds and needs SciPy and scikit-learn, so it belongs in a process of its own.
`compare.diagnose` takes two windows through three steps:

1. Measure. `shifts` tests each feature and gives the drift score, `embedding` compares the names as
   text, `performance` holds the forest against labels, and `movers` finds the domains and hosts.
2. Judge. `broken_input` asks whether the data can be trusted. If so, `findings` tells concept,
   covariate and label drift apart. Every number that decides is in `thresholds`.
3. Report. A `result.Diagnosis` is plain data, which can be stored as JSON and shown without numpy.

A day that is like the one before is compared with an older one as well, which `slow_reference` keeps.

Queries of one channel are not independent, so samples are drawn by channel and p-values count channels.
"""
