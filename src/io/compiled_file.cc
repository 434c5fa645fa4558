#include "io/compiled_file.h"

#include <zlib.h>

#include <array>
#include <bit>
#include <protozero/pbf_builder.hpp>
#include <protozero/pbf_message.hpp>

#include "base/check_shape.h"
#include "base/types.h"

namespace hotstart::io {
namespace {

constexpr std::string_view kMagic = "\x89HOTSTRT";
constexpr uint32_t kVersion = 1;

struct Header {
  std::array<char, kMagic.size()> magic{};
  uint32_t version = kVersion;
  uint32_t checksum = 0;
  uint64_t size = 0;
};
static_assert(sizeof(Header) == kCompiledHeaderBytes && std::endian::native == std::endian::little);

// Files hold these numbers, and those of Isa and Subnormals, so none may change.
// NOLINTBEGIN(performance-enum-size): protozero asks for this type.
enum class Field : uint32_t { Name = 1, Program, FirstLine, Specialisation, Isa, Subnormals, Compiler, Kernel };
enum class SpecialisationField : uint32_t { Input = 1, LeadingScalar };
enum class TypeField : uint32_t { Element = 1, Extent };
enum class KernelField : uint32_t { Digest = 1, Object };
// NOLINTEND(performance-enum-size)

uint32_t checksum_of(std::string_view bytes) {
  return static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

template <class... Args>
[[noreturn]] void damaged(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(StatusCode::DataLoss, "the compiled file is " + fmt::format(format, std::forward<Args>(args)...));
}

/// Calls `on_text` or `on_number` for each field that holds one.
template <class Tag, class OnText, class OnNumber>
void for_each_field(std::string_view bytes, const OnText& on_text, const OnNumber& on_number) {
  for (protozero::pbf_message<Tag> message(bytes.data(), bytes.size()); message.next();) {
    const Tag tag = message.tag();
    if (message.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const protozero::data_view text = message.get_view();
      on_text(tag, std::string_view(text.data(), text.size()));
    } else if (message.wire_type() == protozero::pbf_wire_type::varint) {
      on_number(tag, message.get_int64());
    } else {
      message.skip();
    }
  }
}

TensorType parse_type(std::string_view bytes) {
  std::optional<ElementType> element;
  Dims shape;
  for_each_field<TypeField>(
      bytes,
      [&](TypeField field, std::string_view text) {
        if (field == TypeField::Element) element = element_type_named(text);
      },
      [&](TypeField field, int64_t extent) {
        if (field == TypeField::Extent) shape.push_back(extent);
      });
  if (!element) throw Error(StatusCode::Unimplemented, "an input has an element type that this release does not know");
  TensorType type{*element, std::move(shape)};
  check_shape(type);
  return type;
}

Specialisation parse_specialisation(std::string_view bytes) {
  Specialisation parsed;
  for_each_field<SpecialisationField>(
      bytes,
      [&](SpecialisationField field, std::string_view text) {
        if (field == SpecialisationField::Input) parsed.inputs.push_back(parse_type(text));
      },
      [&](SpecialisationField field, int64_t scalar) {
        if (field == SpecialisationField::LeadingScalar) parsed.leading_scalars.push_back(scalar);
      });
  if (parsed.leading_scalars.size() > parsed.inputs.size()) damaged("damaged: it has more scalars than inputs");
  return parsed;
}

std::pair<std::string_view, std::string_view> parse_kernel(std::string_view bytes) {
  std::pair<std::string_view, std::string_view> kernel;
  for_each_field<KernelField>(
      bytes,
      [&](KernelField field, std::string_view text) {
        if (field == KernelField::Digest) kernel.first = text;
        if (field == KernelField::Object) kernel.second = text;
      },
      [](KernelField, int64_t) {});
  return kernel;
}

CompiledFile parse_fields(std::string_view bytes) try {
  CompiledFile file;
  for_each_field<Field>(
      bytes,
      [&](Field field, std::string_view text) {
        if (field == Field::Name) file.name = text;
        if (field == Field::Program) file.program = text;
        if (field == Field::Specialisation) file.specialisation = parse_specialisation(text);
        if (field == Field::Compiler) file.compiler = text;
        if (field == Field::Kernel) file.kernels.insert(parse_kernel(text));
      },
      [&](Field field, int64_t number) {
        const auto is_up_to = [&](auto last) { return number >= 0 && number <= static_cast<int64_t>(last); };
        if (field == Field::FirstLine && number > 0 && is_up_to(INT32_MAX)) file.first_line = number;
        // A level that this release does not know caps nothing.
        if (field == Field::Isa && is_up_to(Isa::Avx512)) file.isa = static_cast<Isa>(number);
        if (field == Field::Subnormals && is_up_to(Subnormals::Keep)) file.subnormals = static_cast<Subnormals>(number);
      });
  return file;
} catch (const protozero::exception& error) {
  damaged("damaged: {}", error.what());
}

template <class Tag>
void add_text(protozero::pbf_builder<Tag>& message, Tag tag, std::string_view text) {
  message.add_bytes(tag, text.data(), text.size());
}

std::string serialize(const Specialisation& specialisation) {
  std::string bytes;
  protozero::pbf_builder<SpecialisationField> message(bytes);
  for (const TensorType& type : specialisation.inputs) {
    protozero::pbf_builder<TypeField> input(message, SpecialisationField::Input);
    add_text(input, TypeField::Element, name_of(type.element));
    for (const int64_t extent : type.shape) input.add_int64(TypeField::Extent, extent);
  }
  for (const int64_t scalar : specialisation.leading_scalars)
    message.add_int64(SpecialisationField::LeadingScalar, scalar);
  return bytes;
}

}  // namespace

bool is_compiled_file(std::string_view contents) { return contents.starts_with(kMagic); }

CompiledFile parse_compiled_file(std::string_view contents) {
  Header header;
  if (!is_compiled_file(contents)) invalid({}, "it is no compiled file");
  if (contents.size() < sizeof header) damaged("truncated: it ends inside its header");
  contents.copy(reinterpret_cast<char*>(&header), sizeof header);
  const std::string_view rest = contents.substr(sizeof header);
  if (header.version != kVersion) {
    throw Error(
        StatusCode::Unimplemented,
        fmt::format("the compiled file is of format {}, and this release reads only {}", header.version, kVersion));
  }
  if (rest.size() != header.size) {
    damaged("{}: {} bytes follow its header, not {}", rest.size() < header.size ? "truncated" : "too long", rest.size(),
            header.size);
  }
  if (checksum_of(rest) != header.checksum) damaged("damaged: its checksum is wrong");
  return parse_fields(rest);
}

std::string with_compiled_header(std::string_view rest) {
  Header header{.checksum = checksum_of(rest), .size = rest.size()};
  kMagic.copy(header.magic.data(), header.magic.size());
  return std::string(reinterpret_cast<const char*>(&header), sizeof header).append(rest);
}

std::string serialize(const CompiledFile& file) {
  std::string bytes;
  protozero::pbf_builder<Field> message(bytes);
  add_text(message, Field::Name, file.name);
  add_text(message, Field::Program, file.program);
  message.add_int64(Field::FirstLine, file.first_line);
  if (file.specialisation) add_text(message, Field::Specialisation, serialize(*file.specialisation));
  if (file.isa) message.add_int64(Field::Isa, static_cast<int64_t>(*file.isa));
  if (file.subnormals) message.add_int64(Field::Subnormals, static_cast<int64_t>(*file.subnormals));
  add_text(message, Field::Compiler, file.compiler);
  for (const auto& [digest, object] : file.kernels) {
    protozero::pbf_builder<KernelField> kernel(message, Field::Kernel);
    add_text(kernel, KernelField::Digest, digest);
    add_text(kernel, KernelField::Object, object);
  }
  return with_compiled_header(bytes);
}

}  // namespace hotstart::io
