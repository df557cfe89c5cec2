"""The error that users can mend, and what no message may hold."""

import re

# A password may hold an unescaped / ? or @. An @ in a path marks none, unless a port
# before it could be the start of one.
_URL = re.compile(
    r"""://
    (?: (?: [^/?@\s]* : (?!\d+ [^@\s]* \?) [^@\s]* | [^/?@\s]* ) @ (?: [^?\s]* @ )? )?
    (?P<public> (?: (?!;\w+=) [^?\#\s] )* ) \S*""",
    re.VERBOSE,
)


class InputError(ValueError):
    """Bad input. The message is one line that names the variable, the place and the remedy."""


def without_credentials(text: str) -> str:
    """Any URL in the text loses its user, password and query."""
    return _URL.sub(r"://\g<public>", text)
