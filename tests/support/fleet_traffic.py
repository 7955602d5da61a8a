"""Simulated traffic of two sites, and what is compared of its cases."""

from functools import cache

from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.mixed import attacked_days
from exfilwatch.detector.cases.case import severity
from exfilwatch.sensor.batch import Batch


@cache
def traffic():
    """Two days of a small network, with attacks of several kinds."""
    return Batch.join([day for day, _ in attacked_days(Network(60, 0, 12_000), 2, "mixed", 0.1)])


def by_site(batch):
    """Each client is at one of two sites."""
    is_odd = batch.client[:, 1] % 2 == 1
    return {"paris": batch.take(is_odd), "oslo": batch.take(~is_odd)}


def essence(cases):
    """Of cases as dictionaries: all that says which cases they are, without the sites."""
    return sorted(
        (
            sorted(case["domains"]),
            sorted(client.partition("@")[0] for client in case["clients"]),
            *(case[field] for field in ("opened", "queries", "bytes")),
            severity(case["score"], case["bytes"]),  # before any payload, which needs the sensors to be up
        )
        for case in cases
        if case["state"] != "merged"
    )
