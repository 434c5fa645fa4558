#pragma once

#include <cstddef>

#include "base/error.h"

namespace hotstart::import::translation {

/// Holds a translation in proportion to its program, which tuples, shared attributes and the instances of functions
/// can multiply. A step is about what it takes to make one op.
class Budget {
 public:
  explicit Budget(size_t program_bytes);

  /// These throw an Error at `location` once the budget is spent.
  void spend(size_t steps, Location location) {
    spent_ += steps;
    if (spent_ > limit_) refuse(location);
  }
  /// For the items of a list that is copied or searched.
  void spend_items(size_t items, Location location) { spend(items / 16, location); }
  void spend_bytes(size_t bytes, Location location) { spend(bytes / 512, location); }

  size_t spent() const { return spent_; }

 private:
  [[noreturn]] void refuse(Location location) const;

  size_t limit_;
  size_t spent_ = 0;
};

}  // namespace hotstart::import::translation
