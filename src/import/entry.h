#pragma once

// What there is to know about a module's entry before it is translated.

#include <vector>

#include "import/syntax.h"

namespace hotstart::import {

/// As `find_entry`, but throws an Error that says why there is none.
const syntax::Function& require_entry(const syntax::Module& module);

/// Throws an Error if tuples make the inputs and outputs too many to describe one by one.
void limit_signature(const syntax::Function& entry);

/// The flattened types of the parameters. Extents may be dynamic.
std::vector<TensorType> input_types(const syntax::Function& function);

/// Whether `entry`, or a function that it calls, holds an assertion of the `check` dialect. Without an entry, whether
/// any function does.
bool has_assertions(const syntax::Module& module, const syntax::Function* entry);

}  // namespace hotstart::import
