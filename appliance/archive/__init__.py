"""Every recent query with its score, as Parquet by hour in the state folder. See docs/archive.md.

    searching/   the questions that commands and pages ask
    keeping/     compaction, retention, and what cases keep
    writer       takes batches, and writes them in a thread of its own
    columns      the columns of `schema`, from a batch and back; `domain_column` spells the domains
    files        the folder's layout; `parquet` reads and writes one file, in `parts` by domain
    rereading    after a crash, leaves out what a log brings again since the checkpoint's `mark`
    recovery     and gives back what other sources can't; `rescoring` reads the last week with a new model
    losses       what was not archived, and why

A file is never changed, and appears whole or not at all. Its name holds the serial numbers of its first
and last query, and a checksum. So the folder needs no index and a search needs no lock: a file whose
serials lie within another's has been compacted, and is passed over.

Nothing here may slow or stop scoring. What can't be written is dropped, counted, and named in the
status and in the answer to each search of that time.
"""
