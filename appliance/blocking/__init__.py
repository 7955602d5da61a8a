"""Blocking a case's domains through a response policy zone (RPZ).

What to block. While it scores, the service keeps two records:

    zone_users       which clients have used which zones; `ordinary_names` says what counts as a use
    narrowest_zone   what the names of each channel have in common
    rotations        when a tunnel over several domains has the whole of each
    targets          from both, the name to block for each domain of a case, or the reason to refuse
    by_name          the same for a zone that an admin names, from the archive
    cut_names        names that a log gave without their last label, which `by_name` completes
    never_block      the names that are refused whatever the traffic shows

How a block reaches the resolver:

    actions          what the shell and the console do: have the service judge afresh, then store
    publisher        in the service, keeps the resolver in step with the stored blocks
    rpz              writes the zone file
    reloading        runs the command that loads the file, and asks the resolver what it has loaded

The store is the truth, and the rest is derived from it on every turn: the zone file, and which
cases the pipeline watches for going on after a block. A stored block is only a wish. It is pending
until the resolver is known to have it, and nothing calls it blocked before then.
"""
