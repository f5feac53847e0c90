"""How a sending block's subject is written."""

WORD = r"(?!(body|vars|env|now|eventID|correlationID|null|true|false)(\.|$))[^\W\d][\w.:/-]*"
"""A subject that needs no inner quotes. `body.kind` and the like stay expressions."""
