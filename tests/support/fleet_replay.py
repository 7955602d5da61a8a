"""`python -m support.fleet_replay replay --json FILE` prints the cases that a fleet's stages open.

The table's clients are shared between two sensors of one site. No server is used.
"""

import json
import sys
import zlib
from pathlib import Path

from exfilwatch.appliance.fleet.sensor import partitioner
from exfilwatch.appliance.settings import Settings
from exfilwatch.sensor.clock import Clock
from support.fleet_stages import Stages
from support.logs import read

PARTITIONS = 4


def main(table):
    header, *rows = table.read_bytes().splitlines(keepends=True)
    fleet = Stages(Settings().policy(), PARTITIONS)
    for half in range(2):
        own = [row for row in rows if zlib.crc32(row.split(b"\t")[1]) % 2 == half]
        if not own:
            continue
        batch = Clock().admit(read(header + b"".join(own))[0], flush=True)
        for partition, messages in partitioner.messages(batch, PARTITIONS, f"sensor{half}", 0).items():
            for data in messages:
                fleet.deliver("paris", partition, data)
    held = fleet.run()
    assert fleet.pipeline.counts()["scored"] == len(rows)
    cases = {notice.case.id: notice.case for notice in fleet.notices} | {case.id: case for case in held}
    for case in cases.values():
        if not case.merged_into:
            clients = [client.rpartition("@")[0] for client in case.clients]
            print(json.dumps(case.to_dict() | {"clients": clients}))


if __name__ == "__main__":
    main(Path(sys.argv[-1]))
