"""How what ships is built. `python -m exfilwatch.trainer.starter` runs it; users never need to.

    world    the tables of well-known domains and usual words, from public lists
    corpus   real captures, real popular names and simulated networks, as features
    recipe   the forest, the second stage and the monitor's members, from the corpus

The two stages never learn from the same scores. The second is fitted on other simulated networks than
the forest, and on the scores of a forest that has seen no real capture. So it learns what a score means
on traffic that is new, which is all that a site will show it.

A model can be built with whole repositories and families left out. Every published figure on real
traffic comes from such models; see `benchmarks/detection.py`.
"""
