"""What is measured, on which sides, and the figures as they are kept between runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import limits
import set_aside
import wider
import workloads

SUITES = {"workloads": workloads.SUITE, "wider": wider.SUITE, "set_aside": set_aside.SUITE, "limits": limits.SUITE}
WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}
assert len(WORKLOADS) == sum(map(len, SUITES.values())), "two workloads have one name"


@dataclass(frozen=True)
class Side:
    platform: str = "cpu"
    environment: dict[str, str] = field(default_factory=dict)
    newest: bool = False  # On the newest JAX.


SMALL_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=10000000"
NO_YNN = "--xla_cpu_experimental_ynn_fusion_type="
OLD_EMITTERS = "--xla_cpu_use_fusion_emitters=false"

# The outputs of the first are the reference for the others.
SIDES = {
    "xla": Side(),
    "hotstart": Side("hotstart"),
    "xla_small_loops": Side(environment={"XLA_FLAGS": SMALL_LOOPS}),
    "xla_no_ynn": Side(environment={"XLA_FLAGS": NO_YNN}),
    "xla_quick": Side(environment={"XLA_FLAGS": OLD_EMITTERS, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}),
    "xla_newest": Side(newest=True),
    "hotstart_newest": Side("hotstart", newest=True),
    "iree": Side(),
}

# "machine" is what machine_bench prints, with versions. "work" has each workload's "ops" and "bytes". "times" has, by
# workload and side, "tracing", "first", "steady" and "fastest" in seconds and "peak" in bytes, or a "failure".
Record = dict[str, Any]


def sides_of(name: str) -> list[str]:
    """The other peers take too long to run on more than the first suite."""
    return list(SIDES) if name in workloads.SUITE else ["xla", "hotstart"]


def best_of(record: Record, name: str, sides: list[str], metric: str) -> float | None:
    """The least figure of those sides that have one."""
    measured = [record["times"][name].get(side, {}) for side in sides]
    return min((figures[metric] for figures in measured if metric in figures), default=None)


def own_side(peers: list[str]) -> str:
    """Hotstart on the same JAX as `peers`."""
    return "hotstart_newest" if SIDES[peers[0]].newest else "hotstart"


def ratio(record: Record, name: str, peers: list[str], metric: str) -> float | None:
    """Above 1 where Hotstart is faster than the best of `peers`."""
    theirs, own = best_of(record, name, peers, metric), best_of(record, name, [own_side(peers)], metric)
    return None if theirs is None or own is None else theirs / own
