#pragma once

#include "base/mapping.h"
#include "vortex/expression.h"
#include "vortex/file.h"
#include "vortex/wire.h"

namespace hotstart::vortex {

/// A file's bytes, and the descriptor that they are mapped from, if its pages may be shared.
struct Source {
  Bytes bytes;
  const Descriptor* file = nullptr;
};

/// Lays out a column whose data lies in `source`:
///
///   the directory | what is copied, or decoded by the host | the file's pages, from the first needed to the last |
///   zeros
Words lay_out(const Expression& column, const Source& source, Budget& budget, ThreadPool& pool);

}  // namespace hotstart::vortex
