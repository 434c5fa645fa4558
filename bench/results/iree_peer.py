"""Times a workload's StableHLO under IREE, compiled for this CPU."""

from __future__ import annotations

from time import perf_counter

import jax
import numpy as np
from iree import compiler, runtime

from timing import Measurement, WorkloadError, fetch, peak_resident_bytes, steady_seconds
from workloads import Workload

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-input-demote-f64-to-f32=false",
]


def measure_on_iree(workload: Workload) -> Measurement:
    if not workload.jit:
        raise WorkloadError("not one program")
    fn, host_args = workload.build()
    start = perf_counter()
    text = jax.jit(fn, keep_unused=True).lower(*host_args).as_text()
    tracing = perf_counter() - start
    config = runtime.Config("local-task")
    args = [runtime.asdevicearray(config.device, np.asarray(leaf)) for leaf in jax.tree.leaves(host_args)]

    start = perf_counter()
    try:
        code = compiler.compile_str(text, input_type="stablehlo", extra_args=FLAGS)
    except compiler.CompilerToolError as error:
        raise WorkloadError("does not compile") from error
    main = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, code), config).main
    result = main(*args)
    first = perf_counter() - start
    outputs = fetch(result)
    steady = steady_seconds(lambda: main(*args))
    return Measurement(tracing, first, *steady, peak_resident_bytes(), outputs + fetch(main(*args)))
