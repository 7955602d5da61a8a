"""Which of the gate's figures a person sees first."""


def is_overall(name: str) -> bool:
    """The others are the recall on each of the base set's several dozen families."""
    return name.endswith(("labels", "base set"))
