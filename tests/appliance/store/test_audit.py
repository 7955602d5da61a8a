from exfilwatch.appliance.store import audit


def test_a_command_is_never_taken_for_the_service(monkeypatch):
    monkeypatch.setenv("LOGNAME", audit.SERVICE)
    monkeypatch.delenv("SUDO_USER", raising=False)
    assert audit.shell_user() == "shell:exfilwatch"
    monkeypatch.setenv("SUDO_USER", "operator")
    assert audit.shell_user() == "shell:operator"
