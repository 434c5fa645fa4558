#include "runtime/gpu/prebuilt_column.h"

#include <bit>

#include "graph/tree_kernels.h"
#include "kernel/lower_column.h"
#include "runtime/gpu/routines/recipe.h"

namespace hotstart::runtime::gpu {

hal::gpu::Entry prebuilt_column_entry(const graph::Fusion& fusion, hal::gpu::Toolchain& toolchain,
                                      Subnormals subnormals) {
  const graph::Column& column = *fusion.slots[0].column;
  int64_t forms = 0;
  for (size_t i = 0; i < column.trees.size(); ++i) forms |= int64_t{*prebuilt_form(column.trees[i])} << (4 * i);
  Recipe recipe(toolchain, subnormals);
  recipe.launch(kernel::kColumnModuleName, std::countr_zero(static_cast<unsigned>(size_of(column.type))),
                blocks_for(column.rows),
                kernel::ColumnArguments<Word>{.words = binding(0),
                                              .out = binding(1),
                                              .word_count = fusion.slots[0].elements,
                                              .rows = column.rows,
                                              .level = column.level,
                                              .forms = forms});
  return std::move(recipe).finish("decode");
}

}  // namespace hotstart::runtime::gpu
