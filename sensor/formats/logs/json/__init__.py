"""Logs with a JSON object on each line.

    reader     learns a record's format from a sample, reads lines as that format, and opens envelopes
    fields     turns the names of fields into a tree of keys, and the scanner's findings into columns
    scanner    walks each line once, checks it, and copies out the values that the tree wants
    tokens     finds where a string, number or word ends

A JSON library makes an object for each record and field, which costs several times all the rest of
reading. The scanner makes none. It takes what Python's `json` takes with `strict=False`, but for NaN and
Infinity, and it passes over a prefix before the first brace. It decodes nothing: a value that has an
escape, or is a list, goes to the `json` module.
"""
