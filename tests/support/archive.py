"""An archive filled without a service."""

from contextlib import closing

import numpy as np

from exfilwatch.appliance.archive import files
from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.archive.searching.hunt import Hunt
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.archive.writer import Writer
from exfilwatch.sensor.batch import Batch


def writing(state, mark=None, **settings):
    return closing(Writer(state / files.FOLDER, ArchiveSettings(**settings), mark or Mark()))


def add(writer, queries, score=0.25):
    """Write a batch, or a list of `Query`, at once."""
    batch = queries if isinstance(queries, Batch) else Batch.from_queries(queries)
    writer.add(batch, False, np.full(len(batch), score, np.float32), np.zeros(len(batch), np.uint8))
    writer.flush()


def fill(state, queries, score=0.25):
    with writing(state) as writer:
        add(writer, queries, score)


def hunted(state, **search):
    return Hunt(state, Search.of(**search))


def archived(state, **search):
    """The names that a search finds, oldest first."""
    return [query.qname for page in hunted(state, **search).pages() for query in page.found]
