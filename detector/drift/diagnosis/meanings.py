"""Each thing that a diagnosis compares, in a few words."""

from exfilwatch.sensor.features.registry import REGISTRY

MEANINGS = {feature.name: feature.meaning for feature in REGISTRY} | {"qtype": "the query type"}
