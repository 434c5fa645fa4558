#include "import/read.h"

#include "import/bytecode/bytecode.h"
#include "import/bytecode/export.h"
#include "import/entry.h"
#include "import/text/origin.h"
#include "import/translate/translate.h"

namespace hotstart::import {
namespace {

syntax::Module read_by_format(TextPart part, Source& source) {
  if (is_bytecode(part.text)) return read_bytecode(part.text, source);
  if (is_export(part.text)) return read_export(part.text, source);
  source.find_origin = find_origin;
  return read_text(part.text, part.first_line);
}

}  // namespace

std::vector<TextPart> split(std::string_view contents) {
  if (is_bytecode(contents) || is_export(contents)) return {{contents}};
  return split_text(contents);
}

syntax::Module read(TextPart part, Source& source) {
  syntax::Module module = read_by_format(part, source);
  if (const syntax::Function* entry = find_entry(module)) limit_signature(*entry);
  return module;
}

}  // namespace hotstart::import
