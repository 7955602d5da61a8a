"""The errors that are told to a user in one line, with no traceback."""


class ExfilwatchError(Exception):
    """The message is one line that names the file, value or server, and the cause."""


class InputError(ExfilwatchError):
    """Bad input or usage, which the user can put right. A command exits with 2."""


class OutageError(ExfilwatchError):
    """The store or a server fails, and the same request may work later. A command exits with 1."""
