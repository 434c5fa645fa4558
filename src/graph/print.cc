#include "graph/print.h"

#include <fmt/format.h>

#include <cstring>
#include <type_traits>

#include "graph/fusion.h"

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

std::string show(Scalar value) {
  return with_type(value.type, [&]<class T>(T) { return fmt::to_string(value.as<T>()); });
}

std::string show(const Constant& constant, ElementType type) {
  if (const auto splat = constant.as_splat(type)) return show(*splat);
  const int64_t size = size_of(type);
  const int64_t elements = std::ssize(*constant.bytes) / size;
  if (elements > kMaxShownElements) return "[...]";
  std::string text = "[";
  for (int64_t i = 0; i < elements; ++i) {
    Scalar value{type};
    std::memcpy(&value.bits, &(*constant.bytes)[i * size], size);
    text += (i == 0 ? "" : ", ") + show(value);
  }
  return text + ']';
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

std::string fields(const MatmulSpec& spec) {
  Dims batch;
  Dims a_strides;
  Dims b_strides;
  for (const MatmulSpec::BatchAxis& axis : spec.batch) {
    batch.push_back(axis.extent);
    a_strides.push_back(axis.a_stride);
    b_strides.push_back(axis.b_stride);
  }
  const auto view = [](const MatmulSpec::View& matrix, Dims strides) {
    strides.insert(strides.end(), {matrix.row_stride, matrix.column_stride});
    return matrix.offset == 0 ? show(strides) : fmt::format("{}+{}", show(strides), matrix.offset);
  };
  return fmt::format("{} m={} n={} k={} a={} b={}", field("batch", batch), spec.m, spec.n, spec.k,
                     view(spec.a, a_strides), view(spec.b, b_strides));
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
          [](const Scatter& kind) { return fields(kind.dims); },
          [](const Reduce& kind) { return field("dims", kind.dimensions); },
          [](const DotGeneral& kind) {
            return field("batching", kind.lhs_batching, kind.rhs_batching) +
                   field("contracting", kind.lhs_contracting, kind.rhs_contracting);
          },
          [](const ReducePrecision& kind) { return fmt::format(" e{}m{}", kind.exponent_bits, kind.mantissa_bits); },
          [](const Call& kind) { return fmt::format(" function={}", kind.function); },
          [](const Check& kind) { return fields(kind); },
          [](const Matmul& kind) { return fields(kind.spec); },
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
      if (!parameter.name.empty()) text_ += fmt::format(" \"{}\"", parameter.name);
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
