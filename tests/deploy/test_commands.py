"""What the unit, the container files and the operator's page tell the program is what it accepts."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import typer

from exfilwatch.appliance import settings
from exfilwatch.appliance.cli.main import app
from support.resolvers import program

TOP = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "pattern", "split"),
    [
        ("systemd/exfilwatch.service", r"\nExecStart=\S+ ([^\n]*)", str.split),
        ("compose.yaml", r"command: >-\n(.*?)#", str.split),
        ("Dockerfile", r"\nCMD ([^\n]*)", json.loads),
    ],
)
def test_the_command_line_is_valid(name, pattern, split):
    command, *arguments = split(re.search(pattern, (TOP / "deploy" / name).read_text(), re.DOTALL)[1])
    parsed = typer.main.get_command(app).commands[command].make_context(command, arguments)
    assert (command, str(parsed.params["state"])) == ("run", "/var/lib/exfilwatch")


@pytest.mark.parametrize("role", ["sensor", "worker"])
def test_a_fleets_command_line_is_valid(role):
    command, *arguments = (TOP / "deploy/fleet" / f"{role}.conf").read_text().splitlines()[-1].split()[1:]
    parsed = typer.main.get_command(app).commands[command].make_context(command, arguments)
    assert (command, str(parsed.params["config"])) == (role, "/etc/exfilwatch/exfilwatch.toml")


@pytest.mark.parametrize("page", ["blocking.md", "outputs.md", "fleet.md"])
def test_the_settings_in_the_docs_are_valid(page, tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (TOP / "docs" / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "exfilwatch.toml").write_text(example)
        assert settings.load(tmp_path / "exfilwatch.toml") != settings.load(None)


@pytest.mark.system
def test_the_ssh_tunnel_in_the_docs_can_bind_again_after_a_break():
    page = (TOP / "docs" / "operating.md").read_text()
    arguments = re.search(r"```sh\nssh (.*?)```", page, re.DOTALL)[1].replace("\\\n", "").split()
    command = [program("ssh"), "-G", "-F", "none", *arguments]  # which only prints its settings
    found = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert "streamlocalbindunlink yes" in found
    assert "exitonforwardfailure yes" in found
