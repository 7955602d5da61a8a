"""The `exfilwatch` command.

    main       lists the commands by task, and turns an error into one line and an exit status
    commands   one module for each command, or for a few commands on one subject
    options    the arguments and options that several commands share
    output     tables, progress bars and CSV
    daemon     logging and signals, for the commands that run until they are stopped

A command parses its arguments, calls the rest of the product, and prints. Results go to standard
output; counts, warnings and progress go to standard error, so that `--json` can be piped.

A command exits with 2 for bad input or usage (`InputError`), and with 1 if the store or a server
fails (`OutageError`). To add a command, write its module and name its function in `main.TASKS`.
"""
