#include "graph/print.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "graph/collective.h"
#include "graph/column.h"
#include "graph/custom_call.h"
#include "graph/fusion.h"
#include "library/routine.h"

namespace hotstart::graph {
namespace {

constexpr int64_t kMaxShownElements = 16;

std::string show(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

/// " name=[1, 2]", or nothing for an empty list.
std::string field(std::string_view name, const Dims& dims) {
  return dims.empty() ? "" : fmt::format(" {}={}", name, show(dims));
}

std::string field(std::string_view name, const Dims& lhs, const Dims& rhs) {
  return lhs.empty() ? "" : fmt::format(" {}={}x{}", name, show(lhs), show(rhs));
}

/// "f32[2, 3]", or "f32" for a scalar.
std::string show(const TensorType& type) {
  return fmt::format("{}{}", name_of(type.element), type.shape.empty() ? "" : show(type.shape));
}

std::string show(const Constant& constant, ElementType type) {
  const int64_t elements = std::ssize(*constant.bytes) / size_of(type);
  if (elements > kMaxShownElements) return "[...]";
  const auto part = [&](int64_t i) { return to_string(Scalar::load(part_type(type), constant.bytes->data(), i)); };
  std::string text;
  for (int64_t i = 0; i < elements; ++i) {
    text += (i == 0 ? "" : ", ") + (is_complex(type) ? fmt::format("({}, {})", part(2 * i), part(2 * i + 1)) : part(i));
  }
  return elements == 1 ? text : '[' + text + ']';
}

std::string flag(std::string_view name, bool is_set) { return is_set ? fmt::format(" {}", name) : ""; }

/// Leaves out a list whose entries are all `usual`.
std::string field(std::string_view name, const Dims& dims, int64_t usual) {
  return std::ranges::count(dims, usual) == std::ssize(dims) ? "" : field(name, dims);
}

std::string fields(const Window& window) {
  return field("strides", window.strides, 1) + field("low", window.low, 0) + field("high", window.high, 0) +
         field("base_dilation", window.base_dilation, 1) + field("window_dilation", window.window_dilation, 1);
}

std::string fields(const Fft& fft) {
  static constexpr std::array kKinds{" forward", " inverse", " from_real", " to_real"};
  return kKinds.at(static_cast<size_t>(fft.kind)) + field("lengths", fft.lengths);
}

std::string fields(const IndexingDims& dims) {
  return field("window", dims.window) + field("collapsed", dims.collapsed) +
         field("batching", dims.operand_batching, dims.indices_batching) + field("index_map", dims.index_map) +
         fmt::format(" index_vector_dim={}", dims.index_vector_dim);
}

std::string fields(const Slice& slice) {
  std::string text = " [";
  for (size_t i = 0; i < slice.start.size(); ++i) {
    text += fmt::format("{}{}:{}", i == 0 ? "" : ", ", slice.start[i], slice.limit[i]);
    if (slice.strides[i] != 1) text += fmt::format(":{}", slice.strides[i]);
  }
  return text + ']';
}

std::string fields(const Check& check) {
  switch (check.kind) {
    case Check::Kind::Equal: return " equal";
    case Check::Kind::WithinUlps: return fmt::format(" ulps={}..{}", check.min_ulps, check.max_ulps);
    case Check::Kind::WithinTolerance: return fmt::format(" tolerance={}", check.tolerance);
  }
  UNREACHABLE();
}

/// What follows the operands.
std::string fields(const Op& op, const Function& function) {
  return std::visit(
      Overloaded{
          [&](const Constant& kind) { return ' ' + show(kind, function.type(op.results[0]).element); },
          [](const Iota& kind) { return fmt::format(" dim={}", kind.dimension); },
          [](const Broadcast& kind) { return field("dims", kind.dimensions); },
          [](const Transpose& kind) { return field("dims", kind.permutation); },
          [](const Reverse& kind) { return field("dims", kind.dimensions); },
          [](const Slice& kind) { return fields(kind); },
          [](const Pad& kind) {
            return field("low", kind.low) + field("high", kind.high) + field("interior", kind.interior);
          },
          [](const Concatenate& kind) { return fmt::format(" dim={}", kind.dimension); },
          [](const Gather& kind) { return fields(kind.dims) + field("sizes", kind.slice_sizes); },
          [](const Scatter& kind) { return fields(kind.dims) + flag("whole_windows", kind.whole_windows); },
          [](const Reduce& kind) { return field("dims", kind.dimensions); },
          [](const DotGeneral& kind) {
            return field("batching", kind.lhs_batching, kind.rhs_batching) +
                   field("contracting", kind.lhs_contracting, kind.rhs_contracting);
          },
          [](const Convolution& kind) {
            return fields(kind.window) + field("groups", {kind.feature_groups, kind.batch_groups}, 1);
          },
          [](const ReduceWindow& kind) { return field("sizes", kind.sizes) + fields(kind.window); },
          [](const SelectAndScatter& kind) { return field("sizes", kind.sizes) + fields(kind.window); },
          [](const Sort& kind) { return fmt::format(" dim={}", kind.dimension); },
          [](const Fft& kind) { return fields(kind); },
          [](const Cholesky& kind) { return flag("lower", kind.lower); },
          [](const TriangularSolve& kind) {
            return flag("left", kind.left_side) + flag("lower", kind.lower) + flag("unit", kind.unit_diagonal) +
                   flag("transpose", kind.transpose);
          },
          [](const ReducePrecision& kind) { return fmt::format(" e{}m{}", kind.exponent_bits, kind.mantissa_bits); },
          [](const Call& kind) { return fmt::format(" function={}", kind.function); },
          [](const Check& kind) { return fields(kind); },
          [](const CustomCall& kind) {
            return fmt::format(" {:?}", kind.spec->target) + flag("effect", kind.has_effect);
          },
          [](const Collective& kind) { return ' ' + to_string(*kind.spec); },
          [](const Shard& kind) { return fmt::format(" kind={}", static_cast<int>(kind.kind)); },
          [](const Decode& kind) { return ' ' + to_string({&*kind.column, 1}); },
          [](const LibraryCall& kind) { return ' ' + describe(*kind.routine); },
          []<class Kind>(const Kind&) {
            static_assert(std::is_empty_v<Kind> || std::is_same_v<Kind, Elementwise> || std::is_same_v<Kind, Fused>);
            return std::string();
          },
      },
      op.kind);
}

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function), numbers_(function.types.size(), kUnseen) {}

  std::string run() && {
    text_ = fmt::format("function @{}(", function_.name);
    const Values& values = function_.body.parameters;
    for (size_t i = 0; i < values.size(); ++i) {
      text_ += (i == 0 ? "" : ", ") + declaration(values[i]);
      if (i >= function_.parameters.size()) continue;
      const Parameter& parameter = function_.parameters[i];
      if (!parameter.name.empty()) text_ += fmt::format(" {:?}", parameter.name);
      if (parameter.donated) text_ += " donated";
      if (parameter.aliased_result) text_ += fmt::format(" to {}", *parameter.aliased_result);
    }
    text_ += ')';
    block(function_.body, "");
    return std::move(text_) + '\n';
  }

 private:
  static constexpr uint32_t kUnseen = UINT32_MAX;

  std::string name(Value value) {
    uint32_t& number = numbers_.at(value.index);
    if (number == kUnseen) number = seen_++;
    return fmt::format("%{}", number);
  }

  std::string declaration(Value value) { return name(value) + ": " + show(function_.type(value)); }

  void declarations(const Values& values) {
    for (size_t i = 0; i < values.size(); ++i) text_ += (i == 0 ? "" : ", ") + declaration(values[i]);
  }

  void uses(const Values& values) {
    for (size_t i = 0; i < values.size(); ++i) text_ += (i == 0 ? " " : ", ") + name(values[i]);
  }

  void line(const Op& op, const std::string& indent) {
    text_ += indent;
    declarations(op.results);
    if (!op.results.empty()) text_ += " = ";
    text_ += name_of(op.kind);
    uses(op.operands);
    text_ += fields(op, function_);
    if (const auto* fused = op.as<Fused>()) text_ += " {\n" + to_string(*fused->fusion, indent + "  ") + indent + '}';
    for (const Region& region : op.regions) {
      if (!region.parameters.empty()) {
        text_ += " (";
        declarations(region.parameters);
        text_ += ')';
      }
      block(region, indent);
    }
    text_ += '\n';
  }

  void block(const Region& region, const std::string& outer) {
    const std::string indent = outer + "  ";
    text_ += " {\n";
    for (const Op& op : region.ops) line(op, indent);
    text_ += indent + "return";
    uses(region.results);
    text_ += '\n' + outer + '}';
  }

  const Function& function_;
  std::vector<uint32_t> numbers_;
  uint32_t seen_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Function& function) { return Printer(function).run(); }

}  // namespace hotstart::graph
