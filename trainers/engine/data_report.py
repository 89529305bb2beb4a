"""What a job read, and what it skipped and why."""

from dataclasses import asdict, dataclass, field
from typing import Any

from trainers.errors import DataError

EXAMPLES_KEPT = 20
EXAMPLES_LOGGED = 3


@dataclass
class Skipped:
    count: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class Source:
    """One list or folder of the dataset."""

    name: str
    used: int = 0
    skipped: dict[str, Skipped] = field(default_factory=dict)

    def skip(self, reason: str, example: str, count: int = 1) -> None:
        """`example` says where and what: "gt.txt line 41: no such file: 'a.png'"."""
        entry = self.skipped.setdefault(reason, Skipped())
        entry.count += count
        if len(entry.examples) < EXAMPLES_KEPT:
            entry.examples.append(example)

    def recall(self, earlier: dict[str, Any]) -> None:
        """Add what was skipped when a cache entry was built. `earlier` is from `as_json`."""
        for reason, stored in earlier["skipped"].items():
            entry = self.skipped.setdefault(reason, Skipped())
            entry.count += stored["count"]
            entry.examples = (entry.examples + stored["examples"])[:EXAMPLES_KEPT]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        total = sum(entry.count for entry in self.skipped.values())
        lines = [f"{self.name}: {self.used} used, {total} skipped"]
        for reason, entry in self.skipped.items():
            lines.append(f"  {entry.count} {reason}: {'; '.join(entry.examples[:EXAMPLES_LOGGED])}")
        return lines

    def use(self, count: int) -> None:
        """Record how many samples are left. None left is an error."""
        self.used = count
        if not count:
            raise DataError("nothing usable is left in " + "\n".join(self.lines()))


@dataclass
class DataReport:
    sources: list[Source] = field(default_factory=list)
    #: Samples in each split, after any were held out.
    splits: dict[str, int] = field(default_factory=dict)
    #: Where sources are mixed by ratio, the samples that each gives to every batch.
    batch: dict[str, int] = field(default_factory=dict)

    def source(self, name: str) -> Source:
        self.sources.append(Source(name))
        return self.sources[-1]

    def notices(self, *expected: str) -> list[str]:
        """Skipped data is too easy to miss in a report, unless its reason is `expected`."""
        notices = []
        for source in self.sources:
            counts = [
                f"{s.count} {why}" for why, s in source.skipped.items() if why not in expected
            ]
            if counts:
                notices.append(
                    f"{source.name}: skipped {', '.join(counts)}; data_report.json has examples"
                )
        return notices

    def lines(self) -> list[str]:
        lines = [line for source in self.sources for line in source.lines()]
        if self.splits:
            lines.append(", ".join(f"{split} {count}" for split, count in self.splits.items()))
        return lines

    def as_json(self) -> dict[str, Any]:
        return asdict(self)
