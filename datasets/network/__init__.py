"""A simulated network and its benign traffic."""

from exfilwatch.datasets.network.days import Network

__all__ = ["Network"]
