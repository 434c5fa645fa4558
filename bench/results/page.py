"""Writes the figures as a page of the manual."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

from limits import LARGER
from record import NO_YNN, OLD_EMITTERS, SMALL_LOOPS, SUITES, WORKLOADS, Record, best_of, own_side, ratio

TEMPLATE = Path(__file__).with_name("template.md")
XLA_FLAGS = ["xla", "xla_small_loops", "xla_no_ynn"]
# The sides whose best figure counts, for the first result and for the steady state.
PEERS = {
    "XLA's best flags": ([*XLA_FLAGS, "xla_quick"], XLA_FLAGS),
    "XLA of the newest JAX": (["xla_newest"], ["xla_newest"]),
    "IREE": (["iree"], ["iree"]),
}
DEFAULT = (["xla"], ["xla"])
TITLES = {"workloads": "Main suite", "wider": "Wider suite", "set_aside": "Set aside"}


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(heads) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [heads, rule, *rows])


def times(value: float | None) -> str:
    if value is None:
        return ""
    text = f"{value:.2f}x" if value < 10 else f"{value:.0f}x"
    return f"**{text}**" if round(value, 2) < 1 else text


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.3g}" if seconds < 0.1 else f"{1e3 * seconds:.0f}"


def roofline(record: Record, name: str) -> str:
    machine, work = record["machine"], record["work"].get(name)
    fastest = best_of(record, name, ["hotstart"], "fastest")
    if work is None or fastest is None:
        return ""
    _, bandwidth = min(machine["bandwidths"], key=lambda at: max(at[0] / work["bytes"], work["bytes"] / at[0]))
    share = (
        max(work["ops"] / machine["f32_flops"] * (2 if WORKLOADS[name].x64 else 1), work["bytes"] / bandwidth) / fastest
    )
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def wait_ratio(record: Record, name: str, peers: list[str]) -> float | None:
    first, sides = ratio(record, name, peers, "first"), record["times"][name]
    if first is None:
        return None
    ours = sides[own_side(peers)]
    return float((ours["tracing"] + first * ours["first"]) / (ours["tracing"] + ours["first"]))


def summary_row(record: Record, label: str, names: Iterable[str], peers: tuple[list[str], list[str]]) -> list[str]:
    names = [name for name in names if ratio(record, name, peers[1], "steady")]
    firsts = [ratio(record, name, peers[0], "first") or 0 for name in names]
    waits = [wait_ratio(record, name, peers[0]) or 0 for name in names]
    steadies = [ratio(record, name, peers[1], "steady") or 0 for name in names]
    means = [times(geometric_mean(column)) for column in (firsts, waits, steadies)]
    return [label, str(len(names)), *means, times(min(steadies)), str(sum(round(value, 2) < 1 for value in steadies))]


def summary(record: Record) -> str:
    main = SUITES["workloads"]
    rows = [summary_row(record, f"{title}, against XLA", SUITES[suite], DEFAULT) for suite, title in TITLES.items()]
    models = [name for name, workload in main.items() if workload.group == "models"]
    rows.append(summary_row(record, "The main suite's models, against XLA", models, DEFAULT))
    rows += [summary_row(record, f"Main suite, against {label}", main, peers) for label, peers in PEERS.items()]
    return table(["Geometric means", "Programs", "First", "Wait", "Steady", "Worst steady", "Steady losses"], rows)


def suite_row(record: Record, name: str) -> list[str]:
    xla, ours = record["times"][name]["xla"], record["times"][name]["hotstart"]
    if "failure" in xla or "failure" in ours:
        return [f"`{name}`", xla.get("failure", ""), ours.get("failure", ""), *[""] * 7]
    first, steady = (
        [milliseconds(xla[metric]), milliseconds(ours[metric]), times(xla[metric] / ours[metric])]
        for metric in ("first", "steady")
    )
    wait, memory = times(wait_ratio(record, name, ["xla"])), f"{ours['peak'] / xla['peak']:.2f}"
    return [f"`{name}`", *first, wait, *steady, memory, roofline(record, name)]


def suite_section(record: Record, suite: str) -> str:
    heads = ["Program", "First, XLA (ms)", "Hotstart", "Ratio", "Wait", "Steady, XLA (ms)", "Hotstart", "Ratio"]
    rows = table([*heads, "Memory", "Roofline"], (suite_row(record, name) for name in SUITES[suite]))
    return f"## {TITLES[suite]}\n\n[`bench/{suite}.py`](../bench/{suite}.py), against XLA with its defaults.\n\n{rows}"


def peer_row(record: Record, name: str) -> list[str]:
    cells = [f"`{name}`"]
    for firsts, steadies in PEERS.values():
        failure = record["times"][name][firsts[0]].get("failure", "")
        cells += [
            failure or times(ratio(record, name, firsts, "first")),
            times(ratio(record, name, steadies, "steady")),
        ]
    return cells


def limit_row(record: Record, name: str) -> list[str]:
    small, large = (record["times"][each]["hotstart"] for each in (name, name + LARGER))
    if "failure" in small or "failure" in large:
        return [f"`{name}`", "fails", *[""] * 7]
    base = min(sides["hotstart"].get("peak", float("inf")) for sides in record["times"].values())
    growth = [large[metric] / small[metric] for metric in ("first", "fastest")]
    growth.append((large["peak"] - base) / (small["peak"] - base))
    against = times(ratio(record, name + LARGER, ["xla"], "steady"))
    shares = [roofline(record, each) for each in (name, name + LARGER)]
    return [f"`{name}`", milliseconds(large["steady"]), against, *shares, *(f"{value:.1f}" for value in growth)]


def results_page(record: Record) -> str:
    machine = record["machine"]
    peer_heads = ["Program", *(head for label in PEERS for head in (f"{label}, first", "Steady"))]
    limit_heads = ["Program", "Steady, larger (ms)", "Against XLA", "Roofline, smaller", "Larger"]
    limit_heads += ["Growth of first", "Of the fastest call", "Of memory"]
    return TEMPLATE.read_text().format(
        **machine,
        gflops=machine["f32_flops"] / 1e9,
        cached=machine["bandwidths"][0][1] / 1e9,
        uncached=machine["bandwidths"][-1][1] / 1e9,
        small_loops=SMALL_LOOPS,
        no_ynn=NO_YNN,
        old_emitters=OLD_EMITTERS,
        summary=summary(record),
        suites="\n\n".join(suite_section(record, suite) for suite in TITLES),
        peers=table(peer_heads, (peer_row(record, name) for name in SUITES["workloads"])),
        limits=table(limit_heads, (limit_row(record, n) for n in SUITES["limits"] if not n.endswith(LARGER))),
    )
