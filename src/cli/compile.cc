#include "cli/common.h"

namespace hotstart::cli {

void compile(const Settings& settings, const Job& job, const std::optional<std::string>& output_file) {
  const std::filesystem::path path =
      output_file.value_or(std::filesystem::path(job.program).replace_extension(".hotstart"));
  const Device device = open_device(settings);
  const Stopwatch compiling;
  require(program_for(job).save_compiled(device, path, settings.compile_options));
  print(fmt::format("wrote {}, {}, in {}\n", path.native(), format_bytes(static_cast<int64_t>(file_size(path))),
                    format_seconds(compiling.seconds())));
}

}  // namespace hotstart::cli
