"""One channel's evidence, copied out of the tables: what a review shows and a label keeps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.sample import SAMPLE, name_of
from exfilwatch.sensor import names
from exfilwatch.sensor.features.registry import FEATURES, row_from


@dataclass(frozen=True, eq=False)
class Evidence:
    client: str
    domain: str | None
    first: float
    last: float
    queries: int
    names: int
    bytes: int
    samples: NDArray[Any]  # of `sample.SAMPLE`, in time order

    @property
    def channel(self) -> tuple[str, str | None]:
        return self.client, self.domain

    @property
    def subject(self) -> str:
        return subject_of(self.client, self.domain)

    @property
    def features(self) -> NDArray[np.float32]:
        return np.ascontiguousarray(self.samples["features"])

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
            for field in ("ts", "qtype", "score"):
                sample[field] = stored[field]
            sample["size"] = len(name)
            sample["domain_start"] = len(name) - len(domain)
            sample["name"][: len(name)] = list(name)
            sample["features"] = row_from(stored["features"])
        return replace(cls(**fields), samples=samples)


def subject_of(client: str, domain: str | None) -> str:
    """What a case or a review is about: a domain, whichever client sends to it, or else the client."""
    return domain or f"no domain from {client}"  # names are escaped, so none holds a space
