#!/usr/bin/env python3
"""Fits the polynomials of the scalar ops and writes src/graph/scalar/coefficients.h. Needs mpmath."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

Real = Any  # mpmath has no type annotations.
Function = Callable[[Real], Real]

OUTPUT = Path(__file__).resolve().parent.parent / "src/graph/scalar/coefficients.h"
SINGLE, DOUBLE = 24, 53  # Bits of precision.
GRID_POINTS = 150
LAWSON_STEPS = 5
TARGET_BITS = 140

mp.prec = 640


@dataclass(frozen=True)
class Fit:
    """A polynomial for `target` on [low, high]. `weight` turns its error into the op's relative error."""

    terms: int
    low: Real
    high: Real
    target: Function
    weight: Function


def rounded(value: Real, bits: int, rounding: str = "n") -> Real:
    return mp.mpf(value, prec=bits, rounding=rounding)


def least_squares(powers: Sequence[Sequence[Real]], ys: Sequence[Real], weights: Sequence[Real]) -> tuple[Real, Real]:
    """The normal equations of a polynomial fit. powers[k] holds the k-th power of each point."""
    terms = (len(powers) + 1) // 2
    moments = [mp.fdot(row, weights) for row in powers]
    weighted = [y * w for y, w in zip(ys, weights, strict=True)]
    matrix = mp.matrix([moments[k : k + terms] for k in range(terms)])
    return matrix, mp.matrix([mp.fdot(row, weighted) for row in powers[:terms]])


def solve(fit: Fit, bits: int) -> tuple[list[Real], float]:
    """Coefficients of `bits` bits, lowest first, and their largest error in units of 2^-bits."""
    middle, radius = (mp.mpf(fit.high) + fit.low) / 2, (mp.mpf(fit.high) - fit.low) / 2
    xs = [middle - radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS)]
    with mp.workprec(TARGET_BITS):
        ys = [fit.target(x) for x in xs]
        scales = [abs(fit.weight(x)) for x in xs]
    powers = [[x**k for x in xs] for k in range(2 * fit.terms - 1)]
    by_point = list(zip(*powers[: fit.terms], strict=True))

    def errors(coefficients: Sequence[Real]) -> list[Real]:
        return [abs(mp.fdot(row, coefficients) - y) * s for row, y, s in zip(by_point, ys, scales, strict=True)]

    # Lawson's method: least squares tend to the minimax fit as each point's weight grows with its error.
    weights = [s * s for s in scales]
    for _ in range(LAWSON_STEPS):
        exact = list(mp.lu_solve(*least_squares(powers, ys, weights)))
        found = errors(exact)
        largest = max(found)
        weights = [w * (0.1 + e / largest) for w, e in zip(weights, found, strict=True)]

    # The terms are rounded one at a time, so that the later ones make up for each rounding.
    matrix, right = least_squares(powers, ys, weights)
    for k in reversed(range(1, fit.terms)):
        for row in range(k):
            ratio = matrix[row, k] / matrix[k, k]
            matrix[row, :] -= ratio * matrix[k, :]
            right[row] -= ratio * right[k]
    result: list[Real] = []
    for k in range(fit.terms):
        known = mp.fsum(matrix[k, j] * c for j, c in enumerate(result))
        result.append(rounded((right[k] - known) / matrix[k, k], bits))
    return result, float(max(errors(result)) * 2**bits)


def relative(terms: int, low: Real, high: Real, target: Function) -> Fit:
    return Fit(terms, low, high, target, lambda x: 1 / target(x))


def odd(terms: int, limit: Real, f: Function) -> Fit:
    """f(x) = x + x^3 P(x^2) for |x| <= limit."""
    return Fit(
        terms, 0, limit**2, lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z, lambda z: z * mp.sqrt(z) / f(mp.sqrt(z))
    )


def fits(bits: int) -> dict[str, tuple[str, Fit]]:
    """By name: what the polynomial P stands for, and how to fit it."""

    def pick(single: Real, double: Real) -> Real:
        return single if bits == SINGLE else double

    def exp_tail(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    def atanh_tail(z: Real) -> Real:
        return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2

    def erf_weight(x: Real) -> Real:
        # The floor keeps the fit in bounds where erf has all but saturated.
        return x * max(mp.erfc(x), mp.ldexp(1, -bits)) / mp.erf(x)

    def erf_ratio(z: Real) -> Real:
        return mp.erf(mp.sqrt(z)) / mp.sqrt(z)

    def scaled_erfc(t: Real) -> Real:
        x = 3 * (1 + t) / (1 - t)
        return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)

    def erf_inv_ratio(w: Real) -> Real:
        x = mp.sqrt(-mp.expm1(-w))
        return mp.erfinv(x) / x

    def bessel_far(t: Real) -> Real:
        x = 1 / (t + mp.mpf(1) / 16)
        return mp.besseli(1, x) * mp.exp(-x) * mp.sqrt(x)

    ln2, quadrant = 1.002 * mp.ln2, 1.01 * mp.pi / 4
    low, high = mp.sqrt(0.5) - 1, mp.sqrt(2) - 1
    erfc_limit = pick(10.1, 27.3)
    return {
        "kExp": (
            "exp(r) = 1 + r + r^2 P(r) for |r| <= log(2) / 2",
            Fit(pick(5, 10), -ln2 / 2, ln2 / 2, exp_tail, lambda r: r**2 / mp.expm1(r)),
        ),
        "kWideExp": (
            "exp(r) = 1 + r + r^2 P(r) for |r| <= log(2)",
            Fit(pick(6, 12), -ln2, ln2, exp_tail, lambda r: r**2 / mp.exp(r)),
        ),
        "kLog": (
            "log(1 + f) = f + f^2 P(f) for 1 + f in [sqrt(1/2), sqrt(2)]",
            Fit(pick(8, 20), low, high, lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f)),
        ),
        "kPreciseLog": (
            "log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2) for |s| <= 3 - sqrt(8)",
            Fit(pick(3, 7), 0, (3 - mp.sqrt(8)) ** 2, atanh_tail, lambda z: z**2 / 2),
        ),
        "kCbrt": (
            "cbrt(1 + f) = P(f), to half the precision, for 1 + f in [sqrt(1/2), sqrt(2)]",
            relative(pick(5, 10), low, high, lambda f: mp.cbrt(1 + f)),
        ),
        "kSin": ("sin(r) = r + r^3 P(r^2) for |r| <= pi / 4", odd(pick(3, 6), quadrant, mp.sin)),
        "kCos": (
            "cos(r) = 1 + r^2 P(r^2) for |r| <= pi / 4",
            Fit(pick(4, 7), 0, quadrant**2, lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z))),
        ),
        "kTan": ("tan(r) = r + r^3 P(r^2) for |r| <= pi / 4", odd(pick(6, 14), quadrant, mp.tan)),
        "kAtan": ("atan(x) = x + x^3 P(x^2) for |x| <= 1", odd(pick(8, 20), 1, mp.atan)),
        "kAsin": ("asin(x) = x + x^3 P(x^2) for |x| <= 1/2", odd(pick(5, 12), 0.5, mp.asin)),
        "kSinh": ("sinh(x) = x + x^3 P(x^2) for |x| <= 2", odd(pick(5, 9), 2, mp.sinh)),
        "kErf": (
            "log(erfc(x)) = x P(x) - x from 0 until erf(x) rounds to 1",
            Fit(pick(8, 23), 0, pick(4, 6), lambda x: mp.log(mp.erfc(x)) / x + 1, erf_weight),
        ),
        "kSmallErf": ("erf(x) = x P(x^2) for |x| <= 1/2", relative(pick(5, 9), 0, 0.25, erf_ratio)),
        "kErfc": (
            "erfc(x) exp(x^2) (1 + 2 x) = P((x - 3) / (x + 3)) from 1/2 until erfc(x) rounds to 0",
            relative(pick(10, 23), -2.5 / 3.5, (erfc_limit - 3) / (erfc_limit + 3), scaled_erfc),
        ),
        "kErfInv": (
            "erf_inv(x) = x P(w - 2) for w = -log(1 - x^2) <= 8",
            relative(pick(12, 28), -2, 6, lambda t: erf_inv_ratio(t + 2)),
        ),
        "kErfInvTail": (
            "erf_inv(x) = x P(sqrt(w) - 4) for w = -log(1 - x^2) >= 8",
            relative(pick(7, 24), mp.sqrt(8) - 4, pick(0, 2.01), lambda t: erf_inv_ratio((t + 4) ** 2)),
        ),
        "kBesselNear": (
            "I1(x) = x P(x^2) for |x| <= 8",
            relative(pick(9, 15), 0, 64, lambda z: mp.besseli(1, mp.sqrt(z)) / mp.sqrt(z)),
        ),
        "kBesselFar": (
            "I1(x) exp(-x) sqrt(x) = P(1 / x - 1/16) for x >= 8",
            relative(pick(6, 24), -1 / 16, 1 / 16, bessel_far),
        ),
    }


def digamma_root() -> Real:
    return mp.findroot(mp.digamma, 1.46)


def double_fits() -> dict[str, tuple[str, Fit]]:
    """As `fits`, for the functions that are always computed in f64."""

    def stirling(z: Real) -> Real:
        x = 1 / mp.sqrt(z)
        return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    def digamma_far(z: Real) -> Real:
        x = 1 / mp.sqrt(z)
        return (mp.digamma(x) - mp.log(x) + 1 / (2 * x)) / z

    root = digamma_root()
    return {
        "kLgammaNear": (
            "lgamma(2 + z) = z P(z) for |z| <= 1/2",
            relative(19, -0.5, 0.5, lambda z: mp.loggamma(2 + z) / z),
        ),
        "kLgammaFar": (
            "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x for x >= 8",
            Fit(5, 0, 1 / 64, stirling, lambda z: mp.sqrt(z) / 8),
        ),
        "kDigammaNear": (
            "digamma(x) = (x - root) P(x - 3/2) for x in [1, 2]",
            relative(22, -0.5, 0.5, lambda z: mp.digamma(z + 1.5) / (z + 1.5 - root)),
        ),
        "kDigammaFar": (
            "digamma(x) = log(x) - 1 / (2 x) + P(1 / x^2) / x^2 for x >= 8",
            Fit(6, 0, 1 / 64, digamma_far, lambda z: z / 2),
        ),
    }


def parts(value: Real, bits: int, count: int, rounding: str = "n") -> list[Real]:
    """Floats of `bits` bits whose sum is close to `value`."""
    result: list[Real] = []
    for _ in range(count):
        result.append(rounded(value - mp.fsum(result), bits, rounding))
    return result


def two_over_pi_digits(bits: int) -> list[Real]:
    count = math.ceil((128 if bits == SINGLE else 1024) / bits) + 3
    with mp.workprec(bits * (count + 1)):
        return [mp.floor(mp.ldexp(2 / mp.pi, bits * (i + 1))) % 2**bits for i in range(count)]


def constants(bits: int) -> dict[str, tuple[str, list[Real]]]:
    first = rounded(mp.pi / 2, bits, "d")
    short_ln2 = rounded(mp.ln2, bits - (8 if bits == SINGLE else 11))
    return {
        "kLn2": ("log(2), as a sum", parts(mp.ln2, bits, 2)),
        "kShortLn2": (
            "log(2), as a sum whose first term times any exponent is exact",
            [short_ln2, rounded(mp.ln2 - short_ln2, bits)],
        ),
        "kTwoThirds": ("2/3, as a sum", parts(mp.mpf(2) / 3, bits, 2)),
        "kHalfPi": ("pi / 2, as a sum", parts(mp.pi / 2, bits, 2)),
        "kPositiveHalfPi": ("pi / 2, as a sum of positive terms", [first, *parts(mp.pi / 2 - first, bits, 2, "d")]),
        "kTwoOverPiDigits": ("The digits of 2 / pi, in base 2^24 and 2^53", two_over_pi_digits(bits)),
    }


def array(values: Sequence[Real], bits: int) -> str:
    literals = [f"{float(v):.8e}F" if bits == SINGLE else f"{float(v):.16e}" for v in values]
    lines = [", ".join(literals[i : i + 4]) for i in range(0, len(literals), 4)]
    return "std::array{\n        " + ",\n        ".join(lines) + "}"


def typed_table(name: str, comment: str, single: Sequence[Real], double: Sequence[Real]) -> str:
    return (
        f"/// {comment}.\ntemplate <class T>\nconstexpr auto {name} = by_type<T>(\n"
        f"    {array(single, SINGLE)},\n    {array(double, DOUBLE)});\n"
    )


def double_table(name: str, comment: str, values: Sequence[Real]) -> str:
    return f"/// {comment}.\nconstexpr auto {name} = {array(values, DOUBLE)};\n"


def main() -> None:
    tables = []
    for name, (comment, values) in constants(SINGLE).items():
        tables.append(typed_table(name, comment, values, constants(DOUBLE)[name][1]))
    tables.append(double_table("kDigammaRoot", "The positive root of digamma, as a sum", parts(digamma_root(), 53, 2)))
    bernoulli = [mp.bernoulli(2 * k) / mp.factorial(2 * k) for k in range(1, 13)]
    tables.append(double_table("kEulerMaclaurin", "B(2 k) / (2 k)! for k from 1", bernoulli))

    for name, (comment, fit) in fits(SINGLE).items():
        single, single_error = solve(fit, SINGLE)
        double, double_error = solve(fits(DOUBLE)[name][1], DOUBLE)
        tables.append(typed_table(name, f"{comment}; errors {single_error:.2g} and {double_error:.2g}", single, double))
    for name, (comment, fit) in double_fits().items():
        double, double_error = solve(fit, DOUBLE)
        tables.append(double_table(name, f"{comment}; error {double_error:.2g}", double))

    OUTPUT.write_text(
        "#pragma once\n\n"
        "// Written by scripts/fit_polynomials.py. Coefficients start at the constant term. The errors are\n"
        "// those of the fits, relative to the op's result, in units of 2^-24 for f32 and 2^-53 for f64.\n\n"
        '#include <array>\n\n#include "graph/scalar/value.h"\n\n'
        "// clang-format off\n// NOLINTBEGIN(modernize-use-std-numbers)\nnamespace hotstart::graph::scalar {\n\n"
        + "\n".join(tables)
        + "\n}  // namespace hotstart::graph::scalar\n// NOLINTEND(modernize-use-std-numbers)\n// clang-format on\n"
    )


if __name__ == "__main__":
    main()
