"""Cases: what an analyst handles. One tunnel or campaign is one case, with all its hosts.

    case      `Case` as analysts and other programs see it, and the `Notice` of each change
    tracked   what is held of one case, and how a `Case` is made from that
    table     the cases that are held, and how each is found
    lifecycle their life under traffic: opening, joining, merging, growing, closing and reopening
    tracker   the same, with what labels and blocks do to them

The rules' kernels add each query to its case's totals without leaving compiled code. They stop only
when a case must open, gain a channel or give a notice, and the tracker does that in Python.

A case has two names. Its `id` is for people, and never changes. Its `ref` is for the tables, and stops
matching when the case has gone. Cases are found again by subject: a domain, or a client that uses
none. So a tunnel that pauses for a month reopens its old case.

Labels act here only through calls that can be reversed. A benign label dismisses a case, which goes on
counting and comes back if it outgrows the label. An exfil label on a review adds that channel to a case.
"""
