import re
import subprocess
import sys

import pytest

from exfilwatch.appliance import settings
from exfilwatch.appliance.service import startup
from exfilwatch.appliance.store import audit, keyvalue
from exfilwatch.sensor.errors import InputError
from support.outputs import opened

SECRET = "s3cret"
URL = f"https://host.test/{SECRET}"


def load(folder, text):
    (folder / "conf.toml").write_text(f"[outputs]\n{text}\n")
    return settings.load(folder / "conf.toml")


@pytest.mark.parametrize(
    "line",
    [
        f'webhook = "ftp://host.test/{SECRET}"',
        f'webhook = "https://me:{SECRET}@host.test/"',
        f'webhook = "https://host.test:{SECRET}/"',
        f'webhook = "https://host.test/{SECRET} x"',
        f'webhook = ["{URL}"]',
        f'webhook_authorization = "{SECRET}\\nX-Other: 1"\nwebhook = "{URL}"',
        f'webhook_authorization = "{SECRET}"',
        f'webhok = "{URL}"',
        'syslog = "host.test:514"',
        'console_url = "console.test"',
        f'to = [{{url = "{URL}"}}]',
        f'to = {{soc = "{URL}"}}',
        f'to = {{SOC = {{kind = "webhook", url = "{URL}"}}}}',
        f'webhook = "{URL}"\nto.webhook = {{kind = "webhook", url = "{URL}"}}',
        'to = {a = {kind = "file", path = "x"}, b = {kind = "file", path = "x"}}',
    ],
)
def test_a_wrong_setting_is_refused_by_name_and_no_secret_is_quoted(tmp_path, line):
    with pytest.raises(InputError, match=f"outputs.{line.split()[0]}") as refusal:
        load(tmp_path, line)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    ("table", "error"),
    [
        (f'url = "{URL}"', "kind: must be given"),
        (f'kind = "pager", url = "{URL}"', "kind: give one of file, syslog"),
        (f'kind = "splunk", url = "{URL}"', "token: must be given"),
        (f'kind = "slack", url = ["{URL}"]', "url: give one string"),
        (f'kind = "slack", url = "{URL}", token = "{SECRET}"', "token: is no setting of kind slack"),
        (f'kind = "slack", url = "{URL}", lowest_severity = "grave"', "lowest_severity: Input should be"),
        ('kind = "elastic", url = "https://host.test:9200"', "url: end it with a data stream"),
        ('kind = "syslog", url = "tcp://host.test", certificate = "a"', "certificate: needs a URL with tls"),
        ('kind = "syslog", url = "tls://host.test", key = "a"', "certificate: must be given"),
    ],
)
def test_a_wrong_setting_of_a_named_output_is_refused_likewise(tmp_path, table, error):
    with pytest.raises(InputError, match=re.escape(f"outputs.to.soc.{error}")) as refusal:
        load(tmp_path, f"to.soc = {{{table}}}")
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("url", [URL, f"mailto://me:{SECRET}@host.test", f"slack://{SECRET}/"])
def test_a_url_that_is_not_of_its_kind_is_refused_at_the_start(url, caplog):
    with pytest.raises(InputError, match="url: give a URL for teams") as refusal:
        opened(kind="teams", url=url)
    assert SECRET not in str(refusal.value) + caplog.text


def test_the_environment_gives_a_tables_secret_and_paths_start_from_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("EXFILWATCH_OUTPUTS__TO__SIEM__TOKEN", "12345")
    found = load(tmp_path, f'to.siem = {{kind = "splunk", url = "{URL}", ca_file = "ca.pem"}}').outputs.to[
        "siem"
    ]
    assert found.revealed("token") == "12345"
    assert found.ca_file == tmp_path / "ca.pem"


def test_the_audit_log_names_the_setting_that_changed_and_keeps_no_secret(tmp_path, database):
    with database.writing() as connection:
        for url in (URL, URL + "2"):
            startup.audit_settings(connection, load(tmp_path, f'to.soc = {{kind = "slack", url = "{url}"}}'))
        entries = audit.latest(connection, 100)
        assert entries[0].detail == "outputs.to.soc.url"
        assert SECRET not in str(entries) + str(keyvalue.get(connection, "settings"))


@pytest.mark.process
def test_apprise_is_not_imported_unless_an_output_needs_it():
    modules = (
        "exfilwatch.appliance.cli.main, exfilwatch.appliance.settings, exfilwatch.appliance.outputs.delivery"
    )
    subprocess.run(
        [sys.executable, "-P", "-c", f"import sys, {modules}; assert 'apprise' not in sys.modules"],
        check=True,
    )
