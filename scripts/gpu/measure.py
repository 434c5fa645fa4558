"""Times workloads on the first of JAX_PLATFORMS, one after another, and writes FOLDER/NAME.json for each.

Without --against, it keeps their outputs in FOLDER. With it, it checks them against those of that folder, or against
XLA:CPU's where there are none.
"""

import argparse
import json
import signal
import traceback
from pathlib import Path

import jax
import numpy as np

from timing import check, measure_here
from workloads import SUITE, Workload


def expected_outputs(workload: Workload, kept: Path) -> list[np.ndarray]:
    if kept.exists():
        with np.load(kept) as archive:
            return list(archive.values())
    fn, args = workload.build()
    with jax.default_device(jax.devices("cpu")[0]):
        result = (jax.jit(fn) if workload.jit else fn)(*jax.device_put(args))
    return 2 * [np.array(leaf) for leaf in jax.tree.leaves(result)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--against", type=Path)
    parser.add_argument("--seconds", type=int, required=True, help="the process ends if one workload takes longer")
    options = parser.parse_args()
    for name in options.names:
        signal.alarm(options.seconds)
        figures: dict[str, float | str] = {}
        try:
            measured = measure_here(SUITE[name])
            figures = {"first_seconds": measured.first_seconds, "steady_seconds": measured.steady_seconds}
            if options.against:
                expected = expected_outputs(SUITE[name], options.against / f"{name}.npz")
                check(measured.outputs, expected, SUITE[name].tol)
            else:
                np.savez(options.folder / "outputs.npz", *measured.outputs)
                (options.folder / "outputs.npz").rename(options.folder / f"{name}.npz")
        except Exception as error:
            figures["error"] = "".join(traceback.format_exception_only(type(error), error))
        (options.folder / f"{name}.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
