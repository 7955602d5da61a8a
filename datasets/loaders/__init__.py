"""Labelled queries from files, for `train`, `evaluate` and the study.

    labelled_files   the entry: `sources` lists files and folders, and `read_labelled` reads one file
    ziza             the CSV of Žiža, Tadić and Vuletić, which has no header and is not in time order
    zones            which queries of a batch lie under some zones

The sensor's readers do the parsing, and this package adds only the labels. A label comes from the
file's own column or, failing that, from the tunnel domains that the user or a folder's manifest names.
A file that ends up with no label is refused, since taking it for benign would hide a mistake.

Files are read a batch at a time, so they may be larger than memory. docs/evaluation.md lists the inputs.
"""
