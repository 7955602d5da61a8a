import pytest

from exfilwatch.appliance.blocking import never_block, rotations, zone_users
from exfilwatch.appliance.blocking.targets import Survey
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch, Query
from support.incident import OWN_DOMAINS, rotating
from support.service import tunnel_names

INFECTED, OTHER = "10.0.0.7", "10.0.0.8"
MODEL = Model.load()


class Site:
    def __init__(self, forwarders=(), others=True, zones=zone_users.ZONES_KEPT):
        self.pipeline, self.survey, self.now = (
            Pipeline(MODEL, Policy(forwarders=forwarders)),
            Survey(zones),
            1e9,
        )
        for host in range(20 * others):
            self.ask(f"10.0.1.{host}", "www.example.org")

    def ask(self, client, *qnames, gap=10.0):
        queries = [Query(self.now + gap * (at + 1), client, name) for at, name in enumerate(qnames)]
        self.now = queries[-1].ts
        for scored in self.pipeline.run([Batch.from_queries(queries)]):
            self.survey.note(scored, self.pipeline)

    def tunnel(self, zone):
        self.ask(INFECTED, *tunnel_names(zone))

    def target(self):
        (case,) = self.pipeline.cases.all()
        (target,) = self.survey.targets(case, self.pipeline)
        return target.name, target.refusal


def test_it_takes_the_narrowest_name_and_leaves_the_rest_of_the_domain_to_others():
    site = Site()
    site.ask(OTHER, "www.shoptarvick.com", "shoptarvick.com", "b.cdn.shoptarvick.com")
    site.ask(INFECTED, "www.shoptarvick.com")
    site.tunnel("T.cdn.Shoptarvick.com")
    assert site.target() == ("t.cdn.shoptarvick.com", "")


def test_a_tunnel_that_moves_widens_the_name():
    site = Site()
    site.tunnel("a.t.shoptarvick.com")
    site.tunnel("ba.t.shoptarvick.com")
    assert site.target() == ("t.shoptarvick.com", "")


@pytest.mark.parametrize(
    "name", ["t.shoptarvick.com", "www.t.shoptarvick.com", "a.b.c.d.e.t.shoptarvick.com"]
)
def test_another_clients_query_refuses_it_from_then_on_for_a_week(name):
    site = Site()
    site.tunnel("t.shoptarvick.com")
    assert site.target() == ("t.shoptarvick.com", "")
    site.ask(OTHER, name)
    assert OTHER in site.target()[1]
    site.ask(INFECTED, *tunnel_names("x.t.shoptarvick.com", 180), gap=3600)
    assert site.target() == ("t.shoptarvick.com", "")


def test_clients_in_the_case_are_not_others_however_many():
    site = Site()
    for host in range(2 * zone_users.WITNESSES):
        site.ask(f"10.0.2.{host}", "www.shoptarvick.com")
        site.ask(f"10.0.2.{host}", *tunnel_names(f"h{host}.shoptarvick.com"))
    assert site.target() == ("shoptarvick.com", "")


@pytest.mark.parametrize("is_before", [True, False])
@pytest.mark.parametrize("known_as", [{"forwarders": [INFECTED]}, {"others": False}], ids=["named", "alone"])
def test_ordinary_names_from_a_forwarder_are_other_hosts(known_as, is_before):
    site = Site(**known_as)
    site.ask(INFECTED, "www.shoptarvick.com" if is_before else "www.example.net")
    site.tunnel("shoptarvick.com")
    if not is_before:
        assert site.target() == ("shoptarvick.com", "")
        site.ask(INFECTED, "mail.shoptarvick.com")
    assert "asks for other hosts" in site.target()[1]


def test_a_forwarders_ordinary_names_beside_the_tunnel_do_not_refuse_it():
    site = Site(forwarders=[INFECTED])
    site.ask(INFECTED, "www.shoptarvick.com")
    site.tunnel("t.shoptarvick.com")
    site.ask(INFECTED, "mail.shoptarvick.com", "login.shoptarvick.com", "shoptarvick.com")
    assert site.target() == ("t.shoptarvick.com", "")


def test_a_wordlike_name_amid_a_forwarders_tunnel_counts_only_when_it_comes_again():
    site = Site(forwarders=[INFECTED])
    site.tunnel("shoptarvick.com")
    site.ask(INFECTED, "pabiliva.shoptarvick.com", "autodiscover.shoptarvick.com")
    assert site.target() == ("shoptarvick.com", "")
    site.ask(INFECTED, "autodiscover.shoptarvick.com")
    assert "asks for other hosts" in site.target()[1]


def test_a_flood_of_domains_does_not_make_it_forget_a_user():
    site = Site(zones=64)
    site.ask(OTHER, "www.shoptarvick.com")
    site.ask("10.0.0.9", *(f"{host}.site{at}.com" for at in range(3000) for host in ("www", "mail")), gap=1)
    site.tunnel("shoptarvick.com")
    assert "overflowed" in site.target()[1]


def test_what_it_knows_survives_a_restart():
    site, restored = Site(), Survey()
    site.ask(OTHER, "www.t.shoptarvick.com")
    site.tunnel("t.shoptarvick.com")
    restored.restore(site.survey.save())
    site.survey = restored
    assert site.target()[0] == "t.shoptarvick.com" and OTHER in site.target()[1]


@pytest.mark.parametrize("label", ["*", r"a\010\$INCLUDE", r"a\.b"])
def test_a_label_that_means_something_in_a_zone_file_is_covered_from_above(label):
    site = Site()
    site.tunnel(f"{label}.t.shoptarvick.com")
    assert site.target() == ("t.shoptarvick.com", "")


def test_a_tunnel_across_a_hosting_suffix_is_refused():
    site = Site()
    site.tunnel("cloudfront.net")
    assert "public suffix" in site.target()[1]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("com", "public suffix"),
        ("co.uk", "public suffix"),
        ("github.io", "public suffix"),
        ("amazonaws.com", "holds the public suffix"),
        ("t.corp.local", "local zone"),
        ("t.corp.internal", "local zone"),
        ("t.home.arpa", "local zone"),
        ("10.in-addr.arpa", "reverse zone"),
        ("8.b.d.0.1.0.0.2.ip6.arpa", "reverse zone"),
        ("0.0.0.0.0.rpz-client-ip", "local zone"),
        ("*.com", "characters"),
        (".", "characters"),
        (".".join(["a" * 60] * 4) + ".com", "length"),
    ],
)
def test_some_names_are_never_blocked(name, why):
    assert why in never_block.objection(names.from_text(name))


@pytest.mark.parametrize("name", ["shop.co.uk", "someone.github.io", "_t.shoptarvick.com", "shop.xn--p1ai"])
def test_registered_names_may_be(name):
    assert not never_block.objection(names.from_text(name))


@pytest.mark.parametrize(
    ("zone", "visited", "blocked"),
    [
        ("ac.fortarvick.org", "www.example.org", "fortarvick.org"),
        ("ac.fortarvick.org", "www.fortarvick.org", "ac.fortarvick.org"),
        ("tarvick.duckdns.org", "www.example.org", "tarvick.duckdns.org"),
    ],
)
def test_a_label_under_one_domain_of_a_rotation_narrows_it_only_if_others_may_use_it(zone, visited, blocked):
    site = Site()
    site.ask(OTHER, visited)
    site.ask(INFECTED, *rotating(zone), gap=1)
    (case,) = site.pipeline.cases.all()
    targets = site.survey.targets(case, site.pipeline)
    assert {target.name: target.refusal for target in targets} == dict.fromkeys([*OWN_DOMAINS, blocked], "")


def test_a_domain_is_taken_whole_only_where_most_of_the_rotation_is():
    first, second, *others = map(names.from_text, OWN_DOMAINS)
    narrowed = {domain: b"\x01t" + domain for domain in others}
    assert rotations.taken_whole({first: first, second: second} | narrowed) == []
    assert rotations.taken_whole({first: first, others[0]: narrowed[others[0]]}) == []
    assert rotations.taken_whole({first: first, second: second, others[0]: narrowed[others[0]]}) == others[:1]
