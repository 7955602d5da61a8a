"""The error that a user can put right."""


class InputError(Exception):
    """Bad input or usage. The message is one line that names the file or value, and the cause."""
