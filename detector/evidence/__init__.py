"""What the second stage remembers of channels, in tables of fixed size.

`store.EvidenceStore` is the way to it. Cases, the monitor, reviews and blocking ask the store, or
`lookup` from their own kernels. Only this package and the kernels of `rules` know the layouts in
`tables`, and an import rule keeps it so.

    queries      a scored batch, as kernels take it
    collect      which queries are evidence, and how a channel's are counted and sampled
    sample       one kept query
    record       `Evidence`: a copy of one channel's, which a review shows and a label keeps
    near_misses  the channels that came closest to a case
    allowlist    allow-list entries as text
    suppression  what the allow-list and benign labels cover
    forwarders   which clients are themselves resolvers
    near_misses  the channels that came closest to a case

Most queries are no evidence: they repeat a name, or bring nothing new. A channel that does have
evidence keeps its totals and sixteen samples, until a week of quiet or a fuller table ends that.
"""
