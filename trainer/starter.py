"""Rebuilds what ships: the tables of the world, the starter model, and the base set for retraining.

    python -m exfilwatch.trainer.starter TRAFFIC_FOLDER OUT_FOLDER

It reads `train/`, `check/`, `more/` and `names/umbrella-top-100k.txt.gz` of the traffic folder, and the
lists in the package pymispwarninglists. OUT_FOLDER is the checkout that is installed.
"""

import io
import sys
from pathlib import Path

import numpy as np

from exfilwatch.trainer.shipped import world
from exfilwatch.trainer.shipped.corpus import Corpus
from exfilwatch.trainer.shipped.recipe import Builder


def main(traffic: Path, out: Path) -> None:
    tables = io.BytesIO()
    np.savez(tables, **world.build(world.popular_names(traffic))._asdict())
    _write(out / "sensor/features/data/world.npz", tables.getvalue())
    fitted = Builder(Corpus(traffic)).build()
    _write(out / "detector/model/data/starter.model", fitted.model.to_bytes())
    _write(out / "trainer/training/data/base.npz", fitted.base.to_bytes())
    _write(out / "trainer/training/data/bags.npz", fitted.bags.to_bytes())


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
