"""Simulated exfiltration."""

from exfilwatch.datasets.exfil.campaigns import Campaign
from exfilwatch.datasets.exfil.dialects import Dialect

__all__ = ["Campaign", "Dialect"]
