"""What the compiled hot path stands on.

No Python object is made for a query. A batch's columns go through numba kernels, which allocate
nothing: whatever they remember lies in arrays of fixed size, so no traffic can exhaust memory.

    compile     the decorators: `kernel`, `checked_kernel` for outside bytes, and `inline` for helpers
    views       one more, for a helper that returns part of an array
    linking     compiles what only kernels call, without making machine code twice
    cache       where machine code is kept between runs, and when it is stale
    lanes       several numbers at once, in vector registers
    hashing     seeded 64-bit keys of names and hosts
    bloom       a set of keys in little memory
    lru_index   the table from a key to a slot, which decides what is forgotten

State is an index together with arrays of records that share its slots. A kernel takes related arrays
as one named tuple.
"""
