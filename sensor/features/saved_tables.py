"""Filling today's tables from those that an earlier release saved.

Records are copied field by field, so a new field starts empty, and features go by name. A table's
size decides where its keys lie, so tables whose size has changed start empty, and no others do.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features.registry import FEATURES, REGISTRY, WIDTH

Arrays = Mapping[str, NDArray[Any]]

# Release 0.1.0 saved no list of its features.
FIRST_FEATURES = (
    "length", "entropy", "subdomains", "longest_label", "digit_share",
    "vowel_share", "hex_share", "symbol_share", "switch_share", "address",
    "bits", "bits_per_char", "novelty", "fresh_bits", "fixed_chars",
    "gap", "mean_gap", "gap_spread", "distinct_names", "distinct_share",
    "burst", "new_bits", "mean_fresh_bits", "mean_bits_per_char", "mean_length",
    "length_spread", "domain_clients", "domain_names", "domain_new_share", "own_share",
)  # fmt: skip
_NAMES = "feature_names"


def with_feature_names(arrays: Arrays) -> dict[str, NDArray[Any]]:
    return {**arrays, _NAMES: np.array(FEATURES)}


def feature_names(saved: Arrays) -> Sequence[str]:
    return saved[_NAMES].tolist() if _NAMES in saved else FIRST_FEATURES


def matrix_from(stored: NDArray[np.float32], names: Sequence[str]) -> NDArray[np.float32]:
    """Rows of today's features, from rows whose columns have these names."""
    if tuple(names) == FEATURES:
        return stored
    matrix = np.empty((len(stored), WIDTH), np.float32)
    for column, feature in enumerate(REGISTRY):
        matrix[:, column] = stored[:, names.index(feature.name)] if feature.name in names else feature.default
    return matrix


def restore_together(tables: Arrays, saved: Arrays) -> bool:
    """Fill tables that share their slots: all of them, or none. Returns whether they were filled."""
    found = {name: saved[name] for name in tables if name in saved}
    if any(len(array) != len(tables[name]) for name, array in found.items()):
        return False
    for name, array in found.items():
        copy_fields(tables[name], array, feature_names(saved))
    return True


def copy_fields(target: NDArray[Any], source: NDArray[Any], features: Sequence[str]) -> None:
    """`features` names the columns of the source's field "features", if it has one."""
    if target.dtype == source.dtype and target.shape == source.shape and tuple(features) == FEATURES:
        target[:] = source
    elif target.dtype.names and source.dtype.names:
        for name in set(target.dtype.names) & set(source.dtype.names):
            if name == "features":
                target[name] = matrix_from(source[name], features)
            elif target[name].shape == source[name].shape:
                target[name] = source[name]
    elif target.shape == source.shape:
        target[:] = source
