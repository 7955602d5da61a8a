"""What a first run says while it compiles."""

from numba.core import event

from exfilwatch.appliance.cli.output import terminal


def test_a_long_compilation_shows_that_it_is_getting_on(monkeypatch, capsys):
    listeners = []
    monkeypatch.setattr(event, "register", lambda _, listener: listeners.append(listener))
    terminal.announce_compiling()
    assert capsys.readouterr().err == ""
    for _ in range(90):
        listeners[0].on_start(None)
    assert capsys.readouterr().err.splitlines() == [
        "Compiling for this machine; later runs start at once.",
        "Compiling: 40 functions so far.",
        "Compiling: 80 functions so far.",
    ]
