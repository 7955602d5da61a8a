"""One module for each command, or for a few commands on one subject.

A command is a function. Typer makes its parameters into arguments and options, and its docstring into
its help. There are three kinds:

    On files           replay, drift, evaluate, train, study, simulate: these need no state folder
    On a state folder  cases, label, block, users and the like: these open only the store
    Until stopped      run, sensor, worker, demo --serve

`exfilwatch --help` imports every module here. So that it stays quick, each module imports numpy, numba
and the rest of the product inside its function; a test checks that.
"""
