"""The times of a log's records, as seconds since the epoch.

    time_column    reads the times of a block's rows, and rejects the rows that have none
    kernels        read counts since the epoch and ISO 8601, and the seconds of any other spelling
    spellings      `TimeReader`, which reads every spelling in Python, one time after another

The kernels settle most logs. Of the others, Python reads only the first of each run of times that differ
in nothing but their seconds, which is about one time a minute.

A `TimeReader` belongs to one source, since earlier times settle later ones: whether a date starts with
the day or the month, and which hour is meant when clocks go back.
"""
