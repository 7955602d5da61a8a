"""A site's sensor: it reads sources, and hands their queries to JetStream. It scores nothing.

    sensor        one thread moves queries from the sources to the spool, and another publishes them
    spool         batches on disk, with the sources' bookmarks, until JetStream has them
    partitioner   cuts a batch into messages, with all of a domain's queries in one partition
    site_archive  the site's own archive, and its answers to the hub's searches

Every batch goes through the spool, whether or not the link is up, so an outage takes no special path.
When the spool is full, followed logs wait, and other sources' queries are dropped and counted.

After a crash or a lost receipt, a batch is published again. The same batch always gives the same
messages, each with its sender and a serial number, so a worker can ignore the second copy.
"""
