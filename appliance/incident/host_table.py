"""A user's table of hosts: CSV with an address, and a name or an owner."""

import csv
import io
import ipaddress
import re
from pathlib import Path

from exfilwatch.appliance.store.hosts import Host
from exfilwatch.appliance.store.typed import client_text
from exfilwatch.sensor.errors import InputError

MOST_BYTES = 32 << 20
_LONGEST = 200  # characters of a name or an owner
_DELIMITERS = ",;\t|"
_TITLE_LINES = 20  # that may lie above the header
_HEADINGS = {
    "address": ("address", "ip", "ipaddress", "client", "network"),
    "name": ("name", "hostname", "host"),
    "owner": ("owner", "user"),
}
_MEANT_AS_ADDRESS = re.compile(r"[\d.,]+|.*[:/ ].*")


def read(path: Path) -> list[Host]:
    """Raises InputError, which names the line."""
    lines = io.StringIO(read_text(path), newline=None).readlines()
    start, delimiter, columns = _header(lines, path)
    found: dict[str, Host] = {}
    header, *_ = csv.reader(lines[start : start + 1], delimiter=delimiter, skipinitialspace=True)
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if row == header or not "".join(row).strip():
                continue
            if "".join(row[len(header) :]).strip():
                raise ValueError("has more cells than the header; put a cell that holds a comma in quotes")
            host = _host({role: " ".join(row[at].split()) for role, at in columns.items() if at < len(row)})
            if found.setdefault(host.address, host) != host:
                raise ValueError(f"{host.address} is in the table twice, with different names or owners")
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {start + 1 + rows.line_num}: {error}") from None
    return [host for host in found.values() if host.description]


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise InputError(f"{path}: is over {MOST_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8; save it as that") from None


def _header(lines: list[str], path: Path) -> tuple[int, str, dict[str, int]]:
    """The header's line, the delimiter, and the column of each role."""
    for at, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = [re.sub(r"[^a-z]", "", cell.lower()) for cell in line.split(delimiter)]
            columns = {
                role: cells.index(heading)
                for role, headings in _HEADINGS.items()
                for heading in reversed(headings)
                if heading in cells
            }
            if "address" in columns and len(columns) > 1:
                return at, delimiter, columns
    raise InputError(f"{path}: needs a header such as address,name,owner")


def _host(cells: dict[str, str]) -> Host:
    name = cells.get("name", "")
    owner = cells.get("owner", "")
    for text in (name, owner):
        if len(text) > _LONGEST or not text.isprintable():
            raise ValueError(f"a name or an owner is printable text of at most {_LONGEST} characters")
    return Host(_address(cells.get("address", "")), name, owner)


def _address(typed: str) -> str:
    """As clients are spelled. A log may name a client in place of giving its address."""
    place, at, site = typed.lower().partition("@")
    try:
        network = ipaddress.ip_network(place)
    except ValueError:
        if not place or _MEANT_AS_ADDRESS.fullmatch(place):
            raise ValueError(f"{typed!r} is not an address, or a network such as 10.1.0.0/16") from None
        return client_text(typed)
    spelling = client_text(str(network.network_address)) if network.num_addresses == 1 else str(network)
    return spelling + at + site
