#include "api/compiled.h"
#include "cli/common.h"

namespace hotstart::cli {
namespace {

/// An input may name a part of its file, after a colon.
void refuse_to_replace(const std::filesystem::path& output, std::string_view input) {
  for (size_t end = input.size(); end > 0 && end != std::string_view::npos; end = input.rfind(':', end - 1)) {
    if (std::error_code ignored; equivalent(output, input.substr(0, end), ignored))
      invalid({}, "the output would replace {}, which is read; name another with --output", output.native());
  }
}

}  // namespace

void compile(const Settings& settings, const Job& job, const std::optional<std::string>& output_file) {
  const std::filesystem::path path =
      output_file.value_or(std::filesystem::path(job.program).replace_extension(".hotstart"));
  for (const std::string& input : job.inputs) refuse_to_replace(path, input);
  if (!api::is_compiled_file(job.program)) refuse_to_replace(path, job.program);  // That one would lose nothing.
  const Device device = open_device(settings);
  const Stopwatch compiling;
  require(program_for(job).save_compiled(device, path, settings.compile_options));
  print(fmt::format("wrote {}, {}, in {}\n", path.native(), format_bytes(static_cast<int64_t>(file_size(path))),
                    format_seconds(compiling.seconds())));
}

}  // namespace hotstart::cli
