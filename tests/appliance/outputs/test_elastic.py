import re
import tomllib
from pathlib import Path

import pytest

from exfilwatch.appliance.outputs import ecs
from support.outputs import message, opened
from support.receivers import TOKEN, elastic, http_receiver

DOCS = Path(__file__).parents[3] / "docs" / "outputs.md"


def recipe(url):
    """The documented table, with the stand-in's address and key."""
    text = re.search(r"```toml\n(\[outputs.to.elastic\].*?)```", DOCS.read_text(), re.DOTALL)[1]
    text = text.replace("https://elastic.example.net:9200", url).replace("ENCODED", TOKEN)
    return opened(**tomllib.loads(text)["outputs"]["to"]["elastic"])


def test_the_recipe_fills_a_data_stream_which_drops_doubles():
    messages = [message(number=1), message(number=2)]
    with http_receiver(elastic) as server:
        recipe(server.url).send(messages)
        recipe(server.url).send(messages)
    assert server.taken == [ecs.to_dict(one) for one in messages]


def test_an_answer_that_does_not_say_created_is_no_delivery():
    with http_receiver() as server, pytest.raises(OSError, match="not Elasticsearch's"):
        recipe(server.url).send([message()])
