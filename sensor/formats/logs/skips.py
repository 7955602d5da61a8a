"""Why a record gave no query, and how a source tells the user."""

from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.tally import Tally

MAX_QUOTED = 60  # bytes of a bad value that a message shows

BAD_TIME = "unreadable time"
BAD_JSON = "not a JSON object"
BAD_NAME = "not a domain name"
NO_NAME = "no query name"
NO_CLIENT = "no client"
NOT_A_QUERY = "not a client's query"
NO_TIME = "no time"
RESPONSE = "response"
HEADER = "header or title"
OTHER_PORT = "not port 53"


class NoDnsLog(InputError):
    """A file in which there is no query to read. Among the files of a folder, it is left out."""


class Damaged(Exception):
    """A record that may hold a query, but can't be read."""

    def __init__(self, reason: str, value: bytes = b"") -> None:
        self.reason = reason
        self.value = value


def quote(value: bytes) -> str:
    """Outside bytes, made short and safe for a message."""
    return repr(value[:MAX_QUOTED])[1:] + ("..." if len(value) > MAX_QUOTED else "")


class SourceReport:
    """Writes one source's skips and warnings to its tally, and puts the source's name in each message."""

    def __init__(self, name: str, tally: Tally) -> None:
        self.name = name
        self.tally = tally
        self.unit = "line"  # what the numbers in messages count
        self.damaged = 0
        self.first_damage = ""
        self._first_line = 0
        self._warned: set[str] = set()

    def ignore(self, reason: str, count: int = 1) -> None:
        """Count records that gave no query, without a warning."""
        if count:
            self.tally.skipped[reason] += count

    def reject(self, line: int, reason: str, value: bytes = b"", count: int = 1) -> None:
        """Count damaged records, of which the first is on `line`."""
        self.ignore(reason, count)
        if not self.damaged or line < self._first_line:
            self._first_line = line
            self.first_damage = f"{self.unit} {line}: {reason}"
            if value:
                self.first_damage += f" ({quote(value)})"
        self.damaged += count

    def warn(self, topic: str, message: str) -> None:
        """Only the first warning on each topic is kept."""
        if topic not in self._warned:
            self._warned.add(topic)
            self.tally.warnings.append(f"{self.name}: {message}")

    def lose(self, reason: str, message: str, count: int = 1) -> None:
        """Count a loss, and warn of the first of its kind."""
        self.ignore(reason, count)
        self.warn(reason, message)

    def warn_of_damage(self) -> None:
        if self.damaged:
            self.warn("damage", f"damaged lines are skipped, the first at {self.first_damage}")

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name}: {message}")
