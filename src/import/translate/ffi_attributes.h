#pragma once

#include "ffi/call_spec.h"
#include "import/syntax.h"
#include "import/translate/builder.h"

namespace hotstart::import::translation {

/// `config` is a dictionary, a string that holds one in MLIR's syntax, an empty string or null.
ffi::Attributes ffi_attributes(const syntax::Attribute* config, const Origin& origin, Budget& budget);

}  // namespace hotstart::import::translation
