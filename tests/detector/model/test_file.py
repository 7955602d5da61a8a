import io
import json
import pickle
import random
import zipfile

import numpy as np
import pytest

from exfilwatch.detector.model.file import STARTER, Model
from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.detector.model.suspicion import INPUTS
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.features.registry import FEATURES

NODES = np.array([(0, 9.5, 1, 0.5), (0, 0, 0, 0), (0, 0, 0, 1)], NODE)
SMALL = Model(
    Forest(NODES, np.zeros(1, np.uint32)),
    np.ones(40**3, np.uint8),
    np.arange(3),
    suspicion=np.zeros((3, 1, len(INPUTS))),
    members={"size": Forest(NODES, np.zeros(1, np.uint32))},
    about={"name": "small"},
)


def with_header(**changes):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(SMALL.to_bytes())) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, json.dumps(json.loads(data) | changes) if name == "model.json" else data)
    return buffer.getvalue()


def test_a_model_comes_back_byte_for_byte():
    assert Model.from_bytes(SMALL.to_bytes(), "m").to_bytes() == SMALL.to_bytes()


def test_the_shipped_model_is_under_3_mb():
    assert STARTER.stat().st_size < 3e6 and len(Model.load().forest.roots) > 1


def test_features_are_matched_by_name():
    model = Model.from_bytes(with_header(features=FEATURES[::-1]), "m")
    assert FEATURES[model.forest.nodes["feature"][0]] == FEATURES[-1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 3}, "it has format 3"),
        ({"suspicion": {"constant": [[0]] * 3, "colour": [[0]] * 3}}, "lacks: .'colour'"),
        ({"suspicion": {"constant": [[1e9]] * 3}}, "second stage is malformed"),
        ({"suspicion": {"constant": [0]}}, "second stage is malformed"),
        ({"members": ["absent"]}, "damaged"),
        ({"checksum": "0"}, "checksum is wrong"),
        ({"features": ["colour"]}, "lacks: .'colour'"),
        ({"features": []}, "damaged"),
        ({"about": 3}, "damaged"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(changes, cause):
    with pytest.raises(InputError, match=f"^m: .*{cause}"):
        Model.from_bytes(with_header(**changes), "m")


def test_damage_is_refused_or_harmless():
    rng, whole, refused = random.Random(0), SMALL.to_bytes(), 0
    for at in range(len(whole)):
        for damaged in (
            whole[:at],
            whole[:at] + rng.randbytes(1) + whole[at + 1 :],
            whole[:at] + b"\x0c" + whole[at + 1 :],
        ):
            try:
                assert Model.from_bytes(damaged, "m").checksum == SMALL.checksum
            except InputError:
                refused += 1
    assert refused > 2 * len(whole)


def test_a_pickle_is_refused_and_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(InputError, match="not an exfilwatch model"):
        Model.from_bytes(pickle.dumps(Trap()), "m")
    assert not (tmp_path / "ran").exists()
