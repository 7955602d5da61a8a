"""A network's benign days and tunnels, put together for a purpose.

`mixed.attacked_days` gives consecutive days in which exfiltration has a set share of all queries.
`exfilwatch simulate` writes these days to a file.

`shifts.two_days` gives a reference day and a current day that differ by one known kind of drift:
covariate, label, concept, data quality, or none. The diagnosis is tested on whether it names the kind.

A scenario draws from a stream of random numbers that the network does not use, so a seed's benign
traffic is the same whichever tunnels are added to it.
"""
