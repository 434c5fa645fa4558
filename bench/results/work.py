"""Counts the least work that a program asks for: its arithmetic as written, and the bytes of its inputs and outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Literal

from workloads import Tree, Workload

MOVES = {
    *("broadcast_in_dim", "concatenate", "convert_element_type", "copy", "dynamic_slice", "dynamic_update_slice"),
    *("gather", "iota", "pad", "reshape", "rev", "scatter", "slice", "split", "squeeze", "stack", "tile"),
    *("transpose", "unstack", "stop_gradient", "bitcast_convert_type", "real", "imag", "complex", "empty", "empty2"),
}
OPS_OF_A_THREEFRY_WORD = 36


def ops_of(eqn: Any) -> float:
    """A multiply-add is two, and any other function of an element is one."""
    name, params = eqn.primitive.name, eqn.params
    if name in MOVES or not eqn.invars or not eqn.outvars:
        return 0
    first, result = eqn.invars[0].aval, eqn.outvars[0].aval
    size = math.prod(result.shape)
    per_product = 8 if jnp.issubdtype(result.dtype, jnp.complexfloating) else 2
    match name:
        case "dot_general":
            return float(per_product * size * math.prod(first.shape[d] for d in params["dimension_numbers"][0][0]))
        case "ragged_dot_general":
            return float(per_product * size * first.shape[-1])
        case "conv_general_dilated":
            filters, features = eqn.invars[1].aval, result.shape[params["dimension_numbers"].out_spec[1]]
            return float(per_product * size * filters.size / features / math.prod(params["lhs_dilation"]))
        case "fft":
            return 5 * min(size, math.prod(first.shape)) * math.log2(math.prod(params["fft_lengths"]))
        case "cholesky":
            return float(size * first.shape[-1] / 3)
        case "lu":
            return float(2 * size * first.shape[-1] / 3)
        case "triangular_solve":
            return float(size * first.shape[-1])
        case "sort":
            return size * math.log2(first.shape[params["dimension"]])
        case "random_bits" | "random_split":
            return float(OPS_OF_A_THREEFRY_WORD * size)
    if name.startswith("scatter"):
        return float(eqn.invars[2].aval.size)
    return float(max(size, math.prod(first.shape)))


def run_counting(closed: Any, args: Sequence[Any], count: Any) -> tuple[list[Any], Any]:
    """Evaluates a jaxpr, and adds its ops to `count`. That is a value of the program, since trip counts may be."""
    jaxpr = getattr(closed, "jaxpr", closed)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*getattr(closed, "consts", ()), *args], strict=True))

    def read(var: Any) -> Any:
        return var.val if isinstance(var, Literal) else values[var]

    plain = 0.0
    for eqn in jaxpr.eqns:
        operands = [read(var) for var in eqn.invars]
        if nested := run_nested(eqn, operands, count):
            results, count = nested
        else:
            results = eqn.primitive.bind(*operands, **eqn.params)
            results = results if eqn.primitive.multiple_results else [results]
            plain += ops_of(eqn)
        values.update(zip(eqn.outvars, results, strict=True))
    return [read(var) for var in jaxpr.outvars], count + plain


def run_nested(eqn: Any, operands: list[Any], count: Any) -> tuple[list[Any], Any] | None:
    params = eqn.params
    match eqn.primitive.name:
        case "scan":
            fixed, carried = params["num_consts"], params["num_carry"]

            def step(state: Tree, xs: Tree) -> Tree:
                results, total = run_counting(params["jaxpr"], [*operands[:fixed], *state[0], *xs], state[1])
                return (results[:carried], total), results[carried:]

            start = operands[fixed : fixed + carried], count
            (last, count), ys = lax.scan(step, start, operands[fixed + carried :], params["length"], params["reverse"])
            return [*last, *ys], count
        case "while":
            tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

            def goes_on(state: Tree) -> Any:
                return run_counting(params["cond_jaxpr"], [*operands[:tested], *state[0]], 0)[0][0]

            def advance(state: Tree) -> Tree:
                # Under `vmap` the test has one answer for each instance, and those that have ended keep their state.
                results, total = run_counting(params["body_jaxpr"], [*operands[tested:fixed], *state[0]], state[1])
                mask = goes_on(state)
                pairs = zip(results, state[0], strict=True)
                spread = [(lax.broadcast_in_dim(mask, jnp.shape(a), range(mask.ndim)), a, b) for a, b in pairs]
                return [lax.select(*three) for three in spread], total

            return lax.while_loop(lambda state: goes_on(state).any(), advance, (operands[fixed:], count))
        case "cond":
            branches = [
                lambda branch=branch: run_counting(branch, operands[1:], count) for branch in params["branches"]
            ]
            chosen: tuple[list[Any], Any] = lax.switch(operands[0], branches)
            return chosen
        case "custom_linear_solve":
            lengths = params["const_lengths"]
            own = operands[lengths.matvec + lengths.vecmat :][: lengths.solve]
            return run_counting(params["jaxprs"].solve, [*own, *operands[sum(lengths) :]], count)
    inner = params.get("jaxpr", params.get("call_jaxpr"))
    return None if inner is None or eqn.primitive.name == "reduce" else run_counting(inner, operands, count)


def count_work(workload: Workload) -> dict[str, float]:
    fn, args = workload.build()
    closed = jax.make_jaxpr(fn)(*args)
    ops = jax.jit(lambda *leaves: run_counting(closed, leaves, jnp.float32(0))[1])(*jax.tree.leaves(args))
    moved = sum(value.size * value.dtype.itemsize for value in [*closed.in_avals, *closed.out_avals])
    return {"ops": float(ops), "bytes": moved}
