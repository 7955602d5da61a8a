"""One channel's evidence, copied out of the tables: what a review shows and a label keeps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import SAMPLE, Tables, name_of, samples_of
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.features.registry import FEATURES


@dataclass(frozen=True, eq=False)
class Evidence:
    client: str
    domain: str | None
    first: float
    last: float
    queries: int
    names: int
    bytes: int
    samples: NDArray[Any]  # of `tables.SAMPLE`, in time order

    @property
    def channel(self) -> tuple[str, str | None]:
        return self.client, self.domain

    @property
    def features(self) -> NDArray[np.float32]:
        return np.ascontiguousarray(self.samples["features"])

    @classmethod
    def from_tables(cls, tables: Tables, slot: int, aliases: dict[int, str]) -> "Evidence":
        record, samples = tables.evidence[slot], samples_of(tables, slot)
        return cls(
            *channel_of(tables, slot, aliases),
            float(record["first"]),
            float(record["last"]),
            int(record["queries"]),
            int(record["names"]),
            int(record["bytes"]),
            samples[np.argsort(samples["ts"], kind="stable")],
        )

    def to_dict(self) -> dict[str, Any]:
        """Raw queries, and their features by name, so that it outlives a change of features."""
        samples = [
            {
                "ts": float(sample["ts"]),
                "qname": names.to_text(name_of(sample)),
                "qtype": int(sample["qtype"]),
                "score": float(sample["score"]),
                "features": dict(zip(FEATURES, sample["features"].tolist(), strict=True)),
            }
            for sample in self.samples
        ]
        return vars(self) | {"samples": samples}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Evidence":
        samples = np.zeros(len(fields["samples"]), SAMPLE)
        domain = names.from_text(fields["domain"] or ".")
        for sample, stored in zip(samples, fields["samples"], strict=True):
            name = names.from_text(stored["qname"])
            sample["ts"], sample["qtype"], sample["score"] = stored["ts"], stored["qtype"], stored["score"]
            sample["size"], sample["domain_start"] = len(name), len(name) - len(domain)
            sample["name"][: len(name)] = list(name)
            sample["features"] = [stored["features"][feature] for feature in FEATURES]
        return replace(cls(**fields), samples=samples)


def channel_of(tables: Tables, slot: int, aliases: dict[int, str]) -> tuple[str, str | None]:
    """The client and the domain, as text."""
    sample = samples_of(tables, slot)[0]
    domain = name_of(sample)[sample["domain_start"] :].lower()
    high, low = tables.evidence["address"][slot].view(np.uint64).tolist()
    return hosts.to_text((high, low), aliases), names.to_text(domain) if domain else None
