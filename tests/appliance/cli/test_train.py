import random

from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.batch import Query
from support.commands import refusal, replayed, run
from support.packets import pcap, query, udp_frame
from support.traffic import HOST, START, starter, write_table

WORDS = ["www", "mail", "shop", "news", "blog", "docs"]


def sent(zone):
    """Names that the shipped model takes for ordinary ones."""
    return [f"{word}.{zone}" for word in WORDS]


def test_a_model_learns_from_a_table_a_capture_and_the_ziza_csv(tmp_path):
    rng = random.Random(0)
    benign = [f"site{number}.org" for number in range(300)]
    table = [f"{START + at},{HOST},{name},exfil" for at, name in enumerate(sent("a.com") + sent("d.com"))]
    (tmp_path / "table.csv").write_text("\n".join(["ts,client,qname,label", *table]))
    (tmp_path / "in.pcap").write_bytes(pcap([udp_frame(query(name)) for name in sent("b.com") + benign]))
    ziza = [
        f"pc,c.com,{START * 1000 + at * rng.randint(1, 900):.0f},True,{name}"
        for at, name in enumerate(sent("c.com"))
    ]
    (tmp_path / "ziza.csv").write_text("".join(row + ",0" * 17 + "\n" for row in ziza))
    files = sorted(tmp_path.iterdir())
    out = tmp_path / "own.model"
    done = run("train", *files, "--tunnel", "b.com", "--out", out, "--no-base")
    assert "24 exfil" in done.stderr
    assert "324 queries" in done.stderr
    model = Model.load(out)
    assert model.about["files"] == ["in.pcap", "table.csv", "ziza.csv"]
    assert (model.trigrams == starter().trigrams).all()
    unseen = [Query(START + at, HOST, f"{word}{at}.e.com") for at, word in enumerate(WORDS * 2)]
    source = write_table(tmp_path / "new.tsv", unseen)
    assert replayed(source) == []
    assert len(replayed(source, "--model", out)) == 1


def test_files_that_teach_nothing_are_refused_and_leave_the_old_model(tmp_path):
    out = tmp_path / "own.model"
    table = write_table(tmp_path / "in.tsv", [Query(START, HOST, one) for one in sent("a.com")])
    out.write_text("earlier")
    assert "--tunnel DOMAIN" in refusal("train", table, "--out", out)
    assert "no query labelled benign" in refusal(
        "train", table, "--tunnel", "a.com", "--no-base", "--out", out
    )
    assert out.read_text() == "earlier"
