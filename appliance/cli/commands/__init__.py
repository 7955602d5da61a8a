"""One module a command.

`exfilwatch --help` imports every module here, so each imports numpy, numba and the rest of the
product inside its function.
"""
