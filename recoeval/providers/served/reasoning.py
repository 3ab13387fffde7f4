"""The reasoning that some servers leave in front of a reply's text."""

from recoeval.core.errors import IncompleteError

_TAGS = ("think", "thought")  # Gemini and Gemma write the second.


def without_reasoning(text: str) -> str:
    """A reply that only quotes the tags is left as it is."""
    for tag in _TAGS:
        text = _after(f"<{tag}>", f"</{tag}>", text)
    return text


def _after(opening: str, closing: str, text: str) -> str:
    head, closed, rest = text.partition(closing)
    # Some chat templates write the opening tag themselves, so the reply has only the closing one.
    was_opened_by_template = (
        closed and opening not in head and not head.lstrip().startswith(('{"', "{\n", '["', "```"))
    )
    if not was_opened_by_template and not text.lstrip().startswith(opening):
        return text
    while rest.lstrip().startswith(opening):
        rest = rest.partition(closing)[2]
    if not rest.strip():
        raise IncompleteError(
            "the model's reply holds reasoning and no answer",
            fix="raise provider.max_tokens, or turn the model's reasoning off",
        )
    return rest.lstrip()
