"""The loop from alarm to swap, as one state machine with no I/O. The study and the service both run it.

Labels are the truth. They are only ever added, and all that follows from them is worked out again
from those in force whenever one comes. So taking a label back takes back all that it caused.

    labels, claims   a label with its evidence; what it says, without that
    ledger           the claims in force, where exfil wins over benign
    effects          what they do to the pipeline: quiet behaviour, dismissed cases, cases of misses
    needs            why a better model is wanted, and whether retraining can start
    alarm, asking    the margin monitor's alarm, and the reviews that are put to analysts
    attempt          one try at a better model, which `learning` fits and tests
    lineage          which model to build on, and when labels speak against one; `swapping` changes it
    machine          `Loop`, which joins these; `standing` says what it waits for
    state, ports     what it remembers that labels can't tell, and its store; `context` holds both

`State` holds only what has been done: hours watched, reviews asked, attempts made, events told.
"""
