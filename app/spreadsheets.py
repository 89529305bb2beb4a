"""Users' text in the CSV that we write."""

import re


def inert(text: str) -> str:
    """With an apostrophe wherever a formula could begin. A spreadsheet may split at ; or a tab."""
    return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[=+@-])""", r"\1'", text)
