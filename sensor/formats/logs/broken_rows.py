"""Table rows that a line break inside a quoted cell has spread over several lines."""

import numpy as np

LF, QUOTE = b'\n"'
MAX_BREAKS = 20  # line breaks in one row


def mend(block: bytes, separator: int, width: int, last: bool) -> tuple[bytes, bytes]:
    """The block with each such row on one line, and the lines at its end that must wait for more.

    Only a line that is short of cells is joined to others. A whole row with a raw quote in its
    name must not swallow the rows after it. Empty lines make up the count of lines.
    """
    if QUOTE not in block:
        return block, b""
    unpaired = _lines_with_odd_quotes(block)
    if not unpaired:
        return block, b""
    lines = [line + b"\n" for line in block.split(b"\n")[:-1]]
    for first, closing in zip(unpaired, [*unpaired[1:], None], strict=True):
        if lines[first] == b"\n" or not _is_short(lines[first], separator, width):
            continue
        if closing is not None and closing - first <= MAX_BREAKS:
            row = b"".join(lines[first : closing + 1])[:-1].replace(b"\n", b" ")
            lines[first] = row + b"\n"
            lines[first + 1 : closing + 1] = [b"\n"] * (closing - first)
        elif closing is None and not last and len(lines) - first <= MAX_BREAKS:
            return b"".join(lines[:first]), b"".join(lines[first:])
    return b"".join(lines), b""


def _lines_with_odd_quotes(block: bytes) -> list[int]:
    text = np.frombuffer(block, np.uint8)
    line_ends = np.flatnonzero(text == LF)
    quotes_so_far = np.searchsorted(np.flatnonzero(text == QUOTE), line_ends)
    quotes = np.diff(quotes_so_far, prepend=0)
    return np.flatnonzero(quotes % 2).tolist()


def _is_short(line: bytes, separator: int, width: int) -> bool:
    """Whether a line that ends inside quotes lacks cells, and its quote opens one."""
    parts = line.split(b'"')
    unquoted = parts[::2]
    quoted = parts[1:-1:2]
    opens_cell = any(not part or part.rstrip(b" ").endswith(bytes([separator])) for part in unquoted)
    separators = line.count(separator) - sum(part.count(separator) for part in quoted)
    return opens_cell and separators + 1 < width
