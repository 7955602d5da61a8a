"""What a cell means, whichever reader cut it out. Times have a package of their own.

    name_text    names from the text form of RFC 1035 to wire form, in bulk
    escapes      names as each log spells them, into that text form
    values       hosts, processes, query types, response codes and labels
    answers      the size of the data in a response

Names and answers differ from row to row, so kernels read them, and `escapes` sees only the odd names.
The other values repeat, so they are plain Python: the reader remembers the meaning of each distinct cell.
"""
