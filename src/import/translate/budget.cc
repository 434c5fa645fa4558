#include "import/translate/budget.h"

#include <algorithm>

namespace hotstart::import::translation {
namespace {

// An op takes two steps, and six bytes even in bytecode without locations.
constexpr size_t kFreeSteps = size_t{1} << 18;
constexpr size_t kStepsPerByte = 4;
constexpr size_t kMaxSteps = size_t{1} << 24;

}  // namespace

Budget::Budget(size_t program_bytes) : limit_(std::min(kFreeSteps + kStepsPerByte * program_bytes, kMaxSteps)) {}

void Budget::refuse(Location location) const {
  invalid(location,
          "with its functions specialised, its tuples flat and its attributes written out, the program takes more than "
          "the limit of {} steps to translate",
          limit_);
}

}  // namespace hotstart::import::translation
