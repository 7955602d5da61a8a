"""Simulated exfiltration, in two parts that vary independently.

A `Dialect` (`dialects`) is how a tunnel spells its names: the alphabet, the length, the fields of its
protocol, its polls and its query types. The data in the names is random numbers, or the
made-up text and files of `payloads`. `tactics` draws the dialects that need a size and pace of their own.

A `Campaign` (`campaigns`) is who sends a dialect's names, to which domains, when and how fast. It is
a small frozen record, and `Campaign.traffic` turns it into a labelled batch.

Both can be written by hand or drawn. `dialects.loud` and `dialects.obfuscated` are the study's two
families. `campaigns.random_campaign` draws from every family, pace and placement, so that a model
trained on the result learns no single tool's habits.
"""

from exfilwatch.datasets.exfil.campaigns import Campaign
from exfilwatch.datasets.exfil.dialects import Dialect

__all__ = ["Campaign", "Dialect"]
