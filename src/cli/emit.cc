#include "cli/common.h"

namespace hotstart::cli {

void emit(const Settings& settings, const Job& job, Stage stage) {
  print(require(program_for(job).emit(stage, settings.compile_options, settings.device.value_or(""))));
}

}  // namespace hotstart::cli
