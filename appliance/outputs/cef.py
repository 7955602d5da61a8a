"""A message in ArcSight's Common Event Format."""

import socket

from exfilwatch.appliance.outputs.message import PRODUCT, RELEASE, SUBTECHNIQUE, Message, addresses, samples

_SEVERITIES = {"low": 3, "medium": 5, "high": 8, "critical": 10}  # one in each of CEF's four bands
_LONGEST = 1023  # characters: CEF's limit for msg; four such values still fit rsyslog's 8 KiB
_LONGEST_IDS = 4000  # CEF's limit for a custom string
_IN_HEADER = str.maketrans({"\\": r"\\", "|": r"\|", "\n": " ", "\r": " "})
_IN_VALUE = str.maketrans({"\\": r"\\", "=": r"\=", "\n": r"\n", "\r": r"\r"})


def to_text(message: Message) -> str:
    """One line. Nothing from the traffic is in its header."""
    title = message.action.replace("-", " ").capitalize()
    header = [PRODUCT, PRODUCT, RELEASE, message.action, title, str(_SEVERITIES[message.severity])]
    fields: dict[str, object] = {
        "rt": _milliseconds(message.last.ts),
        "externalId": message.id,
        "dvchost": socket.gethostname(),
    }
    if message.cases:
        fields |= _of_cases(message)
    if message.link:
        fields |= {"cs6Label": "link", "cs6": message.link}
    if message.last.label:
        fields["suser"] = message.last.label["who"]
    fields["msg"] = message.text[:_LONGEST]
    extension = " ".join(f"{key}={str(value).translate(_IN_VALUE)}" for key, value in fields.items())
    return "|".join(["CEF:0", *(part.translate(_IN_HEADER) for part in header), extension])


def _of_cases(message: Message) -> dict[str, object]:
    cases = message.cases
    gravest = message.cases[0]
    fields: dict[str, object] = {
        "app": "DNS",
        "start": _milliseconds(min(case.first for case in cases)),
        "end": _milliseconds(max(case.last for case in cases)),
    }
    for client in gravest.clients[:1]:
        fields |= _host(client, "src", "c6a2", "Source IPv6 Address", "shost")
    for server in gravest.servers[:1]:
        fields |= _host(server, "dst", "c6a3", "Destination IPv6 Address", "dhost")
    for domain in gravest.domains[:1]:
        fields["destinationDnsDomain"] = domain[:255]
    custom = {
        "cs1": ("cases", _listed([case.id for case in cases], _LONGEST_IDS)),
        "cs2": ("domains", _listed(message.joined("domains"), _LONGEST)),
        "cs3": ("clients", _listed(message.joined("clients"), _LONGEST)),
        "cs4": ("sample", "".join(samples(gravest)[:1])),
        "cs5": ("technique", SUBTECHNIQUE.id),
        "cn1": ("queries", sum(case.queries for case in cases)),
        "cn2": ("bytes", sum(case.bytes for case in cases)),  # `out` has only 32 bits
        "cfp1": ("score", gravest.score),
    }
    for key, (label, value) in custom.items():
        if value != "":
            fields[f"{key}Label"] = label
            fields[key] = value
    return fields | {"reason": "; ".join(gravest.reasons)[:_LONGEST]}


def _host(host: str, ipv4: str, ipv6: str, ipv6_label: str, named: str) -> dict[str, object]:
    """The host under the key for its kind: `ipv4`, `ipv6`, or `named` if it is no address."""
    found = addresses([host])
    if not found:
        return {named: host}
    if ":" in found[0]:
        return {f"{ipv6}Label": ipv6_label, ipv6: found[0]}
    return {ipv4: found[0]}


def _listed(items: list[str], longest: int) -> str:
    """As many whole items as fit, with spaces between them."""
    text = " ".join(items)
    return text if len(text) <= longest else text[: longest + 1].rpartition(" ")[0]


def _milliseconds(ts: float) -> int:
    return round(ts * 1000)
