#pragma once

// The one door to the readers, which chooses among them by a file's contents.

#include <string_view>
#include <vector>

#include "base/source.h"
#include "import/syntax.h"
#include "import/text/text.h"

namespace hotstart::import {

/// The modules of a file, of which only text can hold several. There is at least one.
std::vector<TextPart> split(std::string_view contents);

/// Reads a module in any format. `part` is all of the file that `source` stands for, or one that `split` gave. The
/// result refers to both. It is at most 2 GiB, so that every index, line and column fits in 32 bits.
///
/// Throws a located Error: Unimplemented for what is valid but not supported, else InvalidArgument.
syntax::Module read(TextPart part, Source& source);

}  // namespace hotstart::import
