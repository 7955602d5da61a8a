"""What the forest knows of a query: its name, and the past of its channel and domain.

`registry` declares each feature once. `extractor.Extractor` computes them in three passes over a batch:

    the name  is split at its domain, and described by `lexical`, `tokens`, `decoding` and `context`
    novelty   finds the query's channel, and whether the name is new, repeated, an echo or relayed
    history   updates the channel's and the domain's fading counters, and reports them

Each pass takes the queries in order and reads nothing that a later pass writes, so it makes no
difference where batches are cut. Training and scoring share this one implementation.

Beside its features, each query gets `novelty.FACTS`: the keys of its name, domain, client and channel,
and where its domain starts. `characters` sorts a label's characters into classes, `trigrams` knows their
cost in bits, `world` knows which domains and words are well known, and `saved_tables` reads the state
that an earlier release saved.
"""
