"""Every format, as data (see `LogFormat`).

    resolvers    lines of text from BIND, Infoblox, Unbound, dnsmasq and CoreDNS; AdGuard Home
    sensors      Zeek and Suricata
    cloud        Route 53, Google Cloud DNS, Azure Firewall, Umbrella and Cloudflare Gateway
    windows      the DNS server's debug log and analytical events; Sysmon
    schemas      ECS, OCSF, ASIM, Splunk, and the plain table

A format with `fields` is read from JSON and from a table alike, and is recognised by having its fields
for the time, the client and the name. To add one, write it in one of these modules, list it below, and
add its line to `tests/support/logs.py`, which puts it under the contract tests.
"""

from exfilwatch.sensor.formats.logs.catalog import cloud, resolvers, schemas, sensors, windows

# Lines of text.
TEXT = (
    sensors.ZEEK_TSV,
    windows.DEBUG_LOG,
    resolvers.DNSMASQ,
    resolvers.UNBOUND,
    resolvers.BIND,
    resolvers.COREDNS,
    cloud.AZURE_LEGACY,
)

# JSON and tables. Where a record fits several, the first counts.
STRUCTURED = (
    sensors.ZEEK_JSON,
    sensors.EVE,
    cloud.ROUTE_53,
    cloud.GOOGLE,
    cloud.AZURE,
    cloud.CLOUDFLARE,
    resolvers.ADGUARD,
    schemas.ECS,
    schemas.OCSF,
    schemas.ASIM,
    windows.SYSMON,
    windows.ANALYTICAL,
    schemas.SPLUNK,
    schemas.PLAIN,
)
