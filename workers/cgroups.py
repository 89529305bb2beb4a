"""Where Linux keeps the limits of a container, a systemd unit or a Slurm job."""

from collections.abc import Iterator
from pathlib import Path


def control_groups(root: Path) -> Iterator[tuple[int, Path]]:
    """The version and folder of each that holds this process, and of those above it."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, path = line.split(":", 2)
        for group in Path(path), *Path(path).parents:
            folder = root / "sys/fs/cgroup" / controllers / group.relative_to("/")
            yield 1 if controllers else 2, folder
