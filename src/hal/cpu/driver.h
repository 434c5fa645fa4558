#pragma once

#include "hal/driver.h"

namespace hotstart::hal::cpu {

const Driver& driver();

}  // namespace hotstart::hal::cpu
