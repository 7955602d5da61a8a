"""`python -m support.fleet_replay URL replay --json FILE` prints the cases that a new fleet opens.

The table's clients are shared between two sensors of one site. URL is PostgreSQL's.
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path

from support.fleet import fleet_in
from support.fleet_servers import new_database
from support.service import PATIENCE


def main(url, table):
    header, *rows = table.read_text().splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as name, fleet_in(Path(name), new_database(url)) as fleet:
        fleet.start_hub()
        sensors = []
        for half in range(2):
            path = fleet.folder / f"{half}.tsv"
            path.write_text(
                header + "".join(row for row in rows if zlib.crc32(row.split("\t")[1].encode()) % 2 == half)
            )
            sensors.append(fleet.start_sensor(f"sensor{half}", "paris", path))
        assert [sensor.wait(PATIENCE) for sensor in sensors] == [0, 0], fleet.logs()
        fleet.start_workers("worker1", "worker2")
        fleet.await_scored(len(rows))
        for case in fleet.hub.cases():
            if not case.merged_into:
                print(
                    json.dumps(case.to_dict() | {"clients": [one.rpartition("@")[0] for one in case.clients]})
                )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[-1]))
