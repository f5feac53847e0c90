"""A leaf block on a third-party library, which requirements.txt puts in the bundle."""

from typing import Annotated

from slugify import slugify

from flowless.plugin import FlowError, Message, Setting, Step, TextExpr, block


@block("slugify")
def slugify_block(
    text: TextExpr, as_: str = "slug", max_length: Annotated[int, Setting(least=1)] = 80
) -> Step:
    """Turn a text into a name that is fit for a URL.

    text: The text.
    as: The variable that gets the slug.
    maxLength: Longer slugs are cut at a word.
    """

    def run(message: Message) -> None:
        slug = slugify(text(message), max_length=max_length, word_boundary=True)
        if not slug:
            raise FlowError("the text has no letters or digits")
        message.vars[as_] = slug

    return run
