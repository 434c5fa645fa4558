"""The three modes, as the command shows them: in `emit --stage plan`, and in a trace."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from command import fails, succeeds


def program(x, w):
    y = jax.lax.fori_loop(0, 300, lambda _, y: jnp.sin(y) + 1, x[0, :4])
    return jax.nn.softmax(x @ w), y


@pytest.fixture(autouse=True)
def exported(scratch_folder):
    x = np.random.default_rng(0).standard_normal((64, 64)).astype(np.float32)
    Path("p.mlir").write_text(jax.jit(program).lower(x, x).as_text())
    np.savez("inputs.npz", x, x)


def traced(*flags, name="p.mlir"):
    succeeds("run", name, "inputs.npz", "--output", "out", "--trace", "trace.json", *flags)
    return json.loads(Path("trace.json").read_text())["traceEvents"]


def names(events, category):
    return [event["name"] for event in events if event.get("cat") == category]


def launches(events):
    return [(event["name"], event["args"]["tier"]) for event in events if event.get("cat") == "launch"]


def test_dynamic_never_compiles():
    events = traced("--dispatch", "dynamic", "--swap-after", "0")
    assert not names(events, "compile")
    assert {tier for _, tier in launches(events)} == {"plan", "library"}


def test_standalone_always_compiles():
    events = traced("--dispatch", "standalone")
    assert "loop0" in names(events, "compile")
    assert {tier for _, tier in launches(events)} == {"standalone", "library"}


def test_auto_starts_in_plans_and_a_running_loop_moves_over():
    ways = launches(traced("--swap-after", "5"))
    iterations = ways[: ways.index(("loop0", "standalone"))]
    assert 4 < len(iterations) < 300
    assert {tier for _, tier in iterations} <= {"plan", "library"}


def test_a_trace_has_passes_waits_threads_and_places():
    name = 'a "quoted\\ näme.mlir'
    Path("p.mlir").rename(name)
    events = traced(name=name)
    assert {"read", "simplify", "fuse", "plan-buffers"} <= set(names(events, "pass"))
    assert names(events, "wait")
    spans = [event for event in events if event["ph"] == "X"]
    assert all(event["dur"] >= 0 for event in spans)
    assert {event["tid"] for event in spans} == {event["tid"] for event in events if event["name"] == "thread_name"}
    source = next(event["args"]["source"] for event in spans if event["name"] == "matmul")
    file, line, _ = source.rsplit(":", 2)
    assert file == name
    assert "dot_general" in Path(name).read_text().splitlines()[int(line) - 1]


def test_a_trace_that_cannot_be_written_is_an_error():
    assert "missing/trace.json" in fails("run", "p.mlir", "inputs.npz", env={"HOTSTART_TRACE": "missing/trace.json"})


def test_emit_shows_each_way_and_why():
    auto = succeeds("emit", "p.mlir", "--stage", "plan")
    assert ": plan until hot, because no kernel is ready" in auto
    assert " in loop0: plan, because its loop is compiled whole" in auto
    assert "exponential.f32" in auto
    standalone = succeeds("emit", "p.mlir", "--stage", "plan", env={"HOTSTART_DISPATCH": "standalone"})
    assert all(line.endswith(": standalone, because the mode is standalone") for line in standalone.splitlines())
    assert standalone


@pytest.mark.parametrize("variable", ["HOTSTART_DISPATCH", "HOTSTART_CALLS"])
def test_a_bad_setting_is_named(variable):
    assert variable in fails("run", "p.mlir", "inputs.npz", env={variable: "fast"})
