"""Bytes in, batches of queries and their features out. This is the lowest layer, and imports no other.

    sources/    where bytes come from: files, a followed log, a tap, a dnstap socket
    formats/    how bytes become queries: captures, dnstap, logs and tables
    features/   what the forest knows of each query
    kernels/    the numba decorators, hashing, and the index behind all bounded state

Every source yields a `batch.Batch`: queries as columns. The other modules here are its vocabulary.
`names` and `hosts` convert between bytes and text, `domains` finds where a name's domain begins,
`tenants` knows whose name is whose under a shared suffix, and `clock` says which times are wild.

A source counts in a `tally.Tally` what it read and what it skipped, and why. One bad record never ends
a stream; a file that can't be used at all raises `errors.InputError`. `ahead` runs a stream in a thread.
"""
