"""The Markdown table of results."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.job import Job

HEADER = """| Job | mvformula | Peers | Ratio | Target | Same answer | Met |
|---|--:|---|--:|---|---|---|"""
START, END = "<!-- benchmarks start -->", "<!-- benchmarks end -->"
# A call quicker than this, in seconds, needs no ratio.
INSTANT = 0.005


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


@dataclass
class Row:
    job: Job
    seconds: float
    megabytes: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    not_timed: dict[str, str] = field(default_factory=dict)
    agreed: dict[str, bool] = field(default_factory=dict)

    @property
    def ratio(self) -> float | None:
        if not self.peers or self.seconds < INSTANT:
            return None
        return min(self.peers.values()) / self.seconds

    @property
    def met(self) -> bool:
        job = self.job
        return (
            all(self.agreed.values())
            and (self.ratio is None or self.ratio >= job.target)
            and (job.seconds is None or self.seconds <= job.seconds)
            and (job.megabytes is None or (self.megabytes or 0) <= job.megabytes)
        )

    def __str__(self) -> str:
        job = self.job
        peers = [f"{n} {duration(self.peers[n])}" for n in sorted(self.peers, key=self.peers.get)]
        targets = [
            f"{job.target:.3g}x" if job.peers and self.seconds >= INSTANT else "",
            duration(job.seconds) if job.seconds else "",
            f"{job.megabytes:,.0f} MB" if job.megabytes else "",
        ]
        differing = ", ".join(name for name, same in self.agreed.items() if not same)
        # Without its peers a job can fail a limit, but not be seen to meet its ratio.
        judged = self.peers or not self.met or (not job.peers and (job.seconds or self.megabytes))
        cells = [
            job.name.replace("|", r"\|"),
            duration(self.seconds) + (f", {self.megabytes:,.0f} MB" if self.megabytes else ""),
            ", ".join(peers + [f"{name} ({why})" for name, why in self.not_timed.items()]),
            f"{self.ratio:,.{1 if self.ratio >= 3 else 2}f}x" if self.ratio else "",
            ", ".join(filter(None, targets)),
            f"**no**: {differing}" if differing else "yes" if self.agreed else "",
            "" if not judged else "yes" if self.met else "**no**",
        ]
        return f"| {' | '.join(cells)} |"


def hardware() -> str:
    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    return (
        f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def write_between_markers(page: Path, text: str) -> None:
    old = page.read_text(encoding="utf-8") if page.exists() else "# Speed\n\n"
    before, after = old.partition(START)[0], old.partition(END)[2] or "\n"
    page.write_text(f"{before}{START}\n{text}\n{END}{after}", encoding="utf-8")
