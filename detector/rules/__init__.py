"""What makes a case: one rule a file, with its numbers in `detector.thresholds`.

    channel          one client sends enough to one domain, or fetches enough from it
    rotation         one client spreads names of one shape over many domains
    same_token       one client sends the same odd token to many domains
    shared_domain    many clients each send a little to one domain
    random_domains   one client asks an outside server for a streak of unpronounceable domains
    non_dns          one client sends a streak of packets to port 53 that are not DNS
    quiet            what a benign label keeps quiet grows tenfold, over all its clients
    flood            cases open so fast that further ones make one case, which displaces no other

The first four add up suspicion, in a channel or in `pools`; the next two count `streaks`. How much a
name adds is fitted (`model.suspicion`), and scaled by the `sensitivity` of its client's network.

`dispatch` is the kernel that takes each query through suppression, evidence and these rules. When a
rule gives a `Signal`, it stops for `cases.tracker` to act, and is called again from the next query.
So a case is made from the tables as they were at that query, wherever batches end.

Live queries, a fleet's reports, and the samples that `rescore` takes after a swap all pass that kernel.
"""
