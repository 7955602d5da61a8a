"""The command line, settings and everything else that does I/O for a user."""
