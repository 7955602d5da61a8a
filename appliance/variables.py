"""The environment variables that hold settings."""

import os

PREFIX = "EXFILWATCH_"
_NOT_SETTINGS = ("cache", "state")  # they are read elsewhere


def of_settings() -> dict[str, str]:
    """Each that is set, with the setting that it names. Their letter case doesn't matter."""
    named = {
        variable: variable[len(PREFIX) :].lower().partition("__")[0]
        for variable in os.environ
        if variable.upper().startswith(PREFIX)
    }
    return {variable: name for variable, name in named.items() if name not in _NOT_SETTINGS}
