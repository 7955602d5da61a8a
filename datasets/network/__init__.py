"""A simulated network and its benign traffic, made to hold the names that look like tunnels.

A `Network` is set up once from its seed:

    population   the hosts: addresses, roles, habits and working hours
    grammar      random patterns for the subdomains that services use
    services     what a service is, and the services that follow a real provider's or protocol's rules
    servers      the services of cloud workloads, clusters, CI runners, mail servers and directories
    lookalikes   the services of desks and homes that share a trait with tunnels
    catalogue    some 2,000 services, listed by the activity that leads a host to them

A day is then made in whole columns. `days` draws visits: which host turns to which service, and when.
`visits` expands each visit into lookups, and each lookup into queries, with retries and search suffixes.

Each day has its own stream of random numbers, so day 40 can be made without the 39 before it.
"""

from exfilwatch.datasets.network.days import Network

__all__ = ["Network"]
