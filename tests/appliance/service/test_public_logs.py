"""The readers' own tests check them against the index; this checks the command."""

import gzip
import re

from typer.testing import CliRunner

from exfilwatch.appliance.cli.main import app
from exfilwatch.sensor.errors import InputError
from support.logs import read


def test_replay_gives_each_public_log_its_count_or_the_cause(shared):
    rows = [line.split("\t") for line in (shared / "formats/INDEX.tsv").read_text().splitlines()]
    paths = [shared / "formats" / row[0] for row in rows if row[0].startswith("logs/")]
    assert len(paths) > 20
    for path in paths:
        done = CliRunner().invoke(app, ["replay", str(path), "--date-order", "mdy"])
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        try:
            count = len(read(data, date_order="mdy")[0])
        except InputError as error:
            assert str(done.exception) == f"{path}: {str(error).partition(': ')[2]}"
            continue
        assert done.exit_code == 0 and re.search(rf"\b{count:,} quer(y|ies), ", done.stderr), path
        assert count or "no client queries" in done.stderr, path
