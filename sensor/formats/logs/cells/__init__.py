"""Text in columns, with no Python object for each cell. Nothing here knows a format.

    rows          the records of one block: a column for each role, and which rows are still good
    columns       `Cells`, which are spans of one buffer, and `Memo`, which reads each distinct cell once
    spans         the kernels behind `Cells`: compare, search, trim, hash and number
    byte_masks    what kernels use to look at 32 bytes at once

Each module builds on those below it. Cutting a line into cells copies nothing, since a cell is only a
start and a stop. An operation on a column is one compiled pass, and gives a mask or another column.
So a reader picks the few odd cells by a mask, and hands only those to Python.
"""
