"""Batches as files that the sensor, and other tools, can read.

`files` chooses the format by the file's name, and writes a chunk at a time. A file takes its name
only when it is whole, and the same batches always give the same bytes.

A table keeps the labels. Its names are escaped, so that none can break a row or start a formula in a
spreadsheet.

A capture has no labels. `packets` builds a frame for each query and for a made-up response, with
correct checksums, so that tools such as tshark and Suricata can be run on the same traffic.
"""
