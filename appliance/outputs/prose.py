"""A message for people, in chat or mail.

Attackers write names, and chat and mail turn text into links, mentions, emoji and markup by rules of their
own. So a name keeps only its letters, digits and hyphens. Its dots, colons and @ go in brackets, as
analysts write them (`tunnel[.]test`), and any other byte is `\\DDD`. Only the console is linked.
"""

import re

from exfilwatch.appliance.outputs.message import PRODUCT, SUBTECHNIQUE, Message

LONGEST = 1000  # characters: Apprise cuts a message to Teams there
_LISTED = 3  # domains or clients
_BRACKETED = {".": "[.]", ":": "[:]", "@": "[at]"}
_UNSAFE = re.compile(r"(?P<escaped>\\[0-9]{3})|\\(?P<quoted>.)|(?P<other>[^A-Za-z0-9-])", re.DOTALL)
_PLAIN_WORD = re.compile(r"\(?([A-Za-z0-9'-]+|[0-9,]+(\.[0-9]+)?%?)\)?[.,:;]?")


def title(message: Message) -> str:
    """Holds nothing from the traffic."""
    return f"{PRODUCT}: {message.action.replace('-', ' ')} ({message.severity})"


def body(message: Message, is_markdown: bool) -> str:
    """The link and the id come first, so that long names can't push them out."""
    lines = []
    if message.link:
        lines.append(f"[Open in the console]({message.link})" if is_markdown else message.link)
    lines.append(f"Event {message.id}")
    if message.cases:
        lines.append(f"MITRE technique {SUBTECHNIQUE.id}, {SUBTECHNIQUE.name}")
    lines.append(inert_sentence(message.text))
    for heading, field in (("Domains", "domains"), ("Clients", "clients")):
        names = message.joined(field)
        if len(names) > 1:
            lines.append(f"{heading} ({len(names):,}): {', '.join(map(inert_name, names[:_LISTED]))}")
    if message.is_alert and message.cases[0].reasons:
        lines.append(f"Why: {inert_sentence('; '.join(message.cases[0].reasons))}")
    text = ("\n\n" if is_markdown else "\n").join(lines)
    return text if len(text) <= LONGEST else text[: LONGEST - 1] + "…"


def inert_name(name: str) -> str:
    return _UNSAFE.sub(_replacement, name)


def inert_sentence(sentence: str) -> str:
    """Any word but a plain one or a number is taken for a name."""
    words = []
    for word in sentence.split(" "):
        if _PLAIN_WORD.fullmatch(word):
            words.append(word)
        else:
            name = word.rstrip(",;")
            words.append(inert_name(name) + word.removeprefix(name))
    return " ".join(words)


def _replacement(found: re.Match[str]) -> str:
    if found["escaped"]:
        return found["escaped"]
    if found["other"] in _BRACKETED:
        return _BRACKETED[found["other"]]
    character = found["quoted"] or found["other"]
    return "".join(f"\\{byte:03d}" for byte in character.encode(errors="replace"))
