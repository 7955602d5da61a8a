"""Labelled traffic, for training, evaluation and the study: read from files, or simulated.

    loaders     real traffic with labels: tables, captures with their tunnels named, and Žiža's CSV
    patterns    a small language for the shapes of names, and the kernel that spells them
    network     a made-up organisation and its benign queries, a day at a time
    exfil       tunnels: how their names are spelled, and who sends them where and when
    scenarios   a network and tunnels together: attacked days, and pairs of days with drift
    writers     batches as a table or a capture

Loaders and the simulator both give `Batch`es in time order with the label column filled, so the
code that uses them can't tell one from the other. Nothing here sends a packet.

The simulator is a function of its seed, and the shipped model and the measured figures rest on
that. Adding, removing or reordering a random draw changes all the traffic that follows the draw.
docs/simulator.md describes the traffic, and has an example.
"""
