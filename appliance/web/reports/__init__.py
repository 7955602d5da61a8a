"""Pages that stand alone: one file each, with no script and no outside request."""
