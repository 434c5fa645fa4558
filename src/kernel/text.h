#pragma once

#include <string>
#include <string_view>

#include "kernel/ir.h"

namespace hotstart::kernel {

/// Values are numbered in the order of their definitions, so equal modules print alike.
std::string to_string(const Module& module);

/// Reads what `to_string` prints, and verifies it. Throws an Error with the line and the column.
Module parse(std::string_view text);

}  // namespace hotstart::kernel
