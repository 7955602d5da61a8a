"""The settings under [outputs], which are also the list of outputs."""

from exfilwatch.appliance.outputs.file import FileSettings
from exfilwatch.appliance.outputs.syslog import SyslogSettings
from exfilwatch.appliance.outputs.webhook import WebhookSettings


class OutputSettings(FileSettings, SyslogSettings, WebhookSettings):
    """Naming an output's settings among these bases registers the output."""
