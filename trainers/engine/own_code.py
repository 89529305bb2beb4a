"""Errors as a plugin's author wants them: with the line of their own code."""

import traceback
from pathlib import Path

#: The files of the plugins that this process has loaded.
FILES: set[str] = set()


def explain(error: BaseException) -> str:
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in FILES]
    places = [f"{Path(each.filename).name} line {each.lineno}" for each in frames[-1:]]
    where = ", ".join([*places, *getattr(error, "__notes__", [])])
    return f"{type(error).__name__}: {error}" + f" ({where})" * bool(where)
