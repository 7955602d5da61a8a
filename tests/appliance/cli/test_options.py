from exfilwatch.appliance import settings
from exfilwatch.appliance.cli.options import policy_and_text_options
from exfilwatch.detector.policy import Sensitivity


def test_with_nothing_set_the_settings_defaults_hold():
    policy, text_options = policy_and_text_options(None, None, None, None)
    defaults = settings.load(None)
    assert vars(policy) | {"allowed": list(policy.allowed), "forwarders": []} == vars(defaults.policy())
    assert not policy.forwarders
    assert text_options == defaults.text_options()


def test_a_variable_alone_is_enough_in_any_letter_case(monkeypatch):
    monkeypatch.setenv("exfilwatch_sensitivity", "high")
    assert policy_and_text_options(None, None, None, None)[0].sensitivity == Sensitivity.HIGH
