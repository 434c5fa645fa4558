#pragma once

// The text form of the kernel IR. An instruction takes one line, apart from its blocks:
//
//   entry host @scale(%x: f32*) {                  // A function is `host`, `kernel` or `device`.
//     %n: i64 = constant [64]
//     %zero: i64 = constant [0]
//     %half: f32x8 = constant [0.5]                // A float may also be given by its bits, as 0x3f000000.
//     for %zero, %n [8] (%i: i64) {                // results = opcode @function operands [immediates] blocks
//       %v: f32x8 = load %x, %i [1]
//       %w: f32x8 = mul %v, %half
//       store %x, %i, %w [1]
//     }                                            // A block that gives values ends with `yield %a, %b`.
//   }
//
// docs/kernels.md has all of it.

#include <string>
#include <string_view>

#include "kernel/ir.h"

namespace hotstart::kernel {

/// The parser refuses blocks that nest deeper.
constexpr int kMaxTextNesting = 256;

/// "f32", "f32x8" or "f32*".
std::string to_string(Type type);

/// Values are numbered in the order of their definitions, so equal modules print alike.
std::string to_string(const Module& module);

/// Reads what `to_string` prints, and verifies it. Throws an Error with the line and the column.
Module parse(std::string_view text);

/// As `parse`, for a module that must be a whole program; see kernel/program.h. Locations count lines from
/// `first_line`.
Module parse_program(std::string_view text, uint32_t first_line = 1);

/// Whether the first word is one that starts a function.
bool looks_like_module(std::string_view text);

}  // namespace hotstart::kernel
