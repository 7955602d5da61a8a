"""What happens to the archive's files after they are written.

keeper        pairs a writer with its upkeep
upkeep        a second thread, for the next two and the search for damage
compaction    joins an hour's small files
retention     deletes what is past the limits of days and size
case_queries  what cases keep of the files that retention deletes; `backup` copies the same
"""
