"""The readers' own tests check them against the index; this checks the command."""

import gzip
import re

from exfilwatch.sensor.errors import InputError
from support.commands import run
from support.logs import read


def test_replay_gives_each_public_log_its_count_or_the_cause(shared):
    rows = [line.split("\t") for line in (shared / "formats/INDEX.tsv").read_text().splitlines()]
    paths = [shared / "formats" / row[0] for row in rows if row[0].startswith("logs/")]
    assert len(paths) > 20
    for path in paths:
        done = run("replay", path, "--date-order", "mdy")
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        try:
            count = len(read(data, date_order="mdy")[0])
        except InputError as error:
            assert done.returncode == 2
            assert done.stderr.splitlines()[-1] == f"exfilwatch: {path}: {str(error).partition(': ')[2]}"
            continue
        assert done.returncode == 0, path
        assert re.search(rf"\b{count:,} quer(y|ies), ", done.stderr), path
        assert count or "no client queries" in done.stderr, path
