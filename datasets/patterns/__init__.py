"""The shapes of simulated names, shared by benign services and by tunnels.

    pattern   the language, such as `d{base36:13}.{region@domain}`, and the kernel that spells it
    words     the alphabets and word lists that a pattern's fields draw from
    draws     single random choices as Python values, for putting patterns together

Randomness enters twice. Python code draws a pattern once for each service or tunnel. The kernel then
spells a name for each lookup, with each field a hash of a key. Equal keys give equal names, which is
how a page asks for the same hosts at every visit with no table of names in memory.

One language serves both classes, so a model can't tell them apart by a quirk of the generator.
"""
