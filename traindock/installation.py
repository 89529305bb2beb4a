"""What all but the client needs of the system, and of the names on the import path."""

import sys
from importlib.util import find_spec
from pathlib import Path

from traindock.errors import TraindockError

#: The folder that holds this package and the ones below, whose names users have too.
ROOT = Path(__file__).resolve().parents[1]
SERVER_PACKAGES = "app", "workers", "trainers", "migrations"


def require(*packages: str) -> None:
    """Raises unless these packages of ours can be imported. It runs none of a user's files."""
    if sys.platform == "win32":
        raise TraindockError(
            "this needs Linux or macOS, so run it in WSL; on Windows itself only the client "
            "and the commands that talk to a server work"
        )
    if not find_spec("torch"):
        raise TraindockError("only the client is installed; install traindock without --no-deps")
    for name in packages:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != ROOT / name:
            own = spec.origin.removesuffix("/__init__.py")
            raise TraindockError(f"{own} hides traindock's own package {name!r}; rename it")
