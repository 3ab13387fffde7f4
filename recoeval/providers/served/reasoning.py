"""The reasoning that some servers leave in front of a reply's text."""

from recoeval.core.errors import IncompleteError

_OPEN, _CLOSE = "<think>", "</think>"


def without_reasoning(text: str) -> str:
    """A reply that only quotes the tags is left as it is."""
    head, closed, rest = text.partition(_CLOSE)
    # Some chat templates write the opening tag themselves, so the reply has only the closing one.
    was_opened_by_template = (
        closed and _OPEN not in head and not head.lstrip().startswith(('{"', "{\n", '["', "```"))
    )
    if not was_opened_by_template and not text.lstrip().startswith(_OPEN):
        return text
    while rest.lstrip().startswith(_OPEN):
        rest = rest.partition(_CLOSE)[2]
    if not rest.strip():
        raise IncompleteError(
            "the model's reply holds reasoning and no answer",
            fix="raise provider.max_tokens, or turn the model's reasoning off",
        )
    return rest.lstrip()
