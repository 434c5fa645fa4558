#pragma once

// Behind the C boundary, functions take a reference and throw. This is where that ends.

#include <string>

#include "base/error.h"
#include "pjrt/c_api.h"

namespace hotstart::pjrt {

/// Null for Ok. The caller of the plugin frees it.
Failure* to_failure(const Status& status) noexcept;
/// Frees a failure that has come back to us.
Status take_status(Failure* failure);
/// Only in a catch block.
Failure* current_failure() noexcept;

OwnedText hand_over(std::string text);
/// For text that outlives the caller's use of it.
OwnedText lend(Text text);

namespace boundary {
template <class Args>
Args args_of(void (*)(Args&));
template <class Answer, class Object>
Query<Object, Answer> query_of(Answer (*)(Object&));
}  // namespace boundary

/// Serves a slot with `void f(Args&)`.
template <auto f>
Failure* serve(void* args) noexcept {
  try {
    f(*static_cast<decltype(boundary::args_of(+f))*>(args));
    return nullptr;
  } catch (...) {
    return current_failure();
  }
}

/// Serves a query with `Answer f(Object&)`, where Answer is exactly the type in the C struct. jaxlib aborts on an error
/// from most of them.
template <auto f>
Failure* answer(void* args) noexcept {
  try {
    auto& query = *static_cast<decltype(boundary::query_of(+f))*>(args);
    query.answer = f(*query.object);
    return nullptr;
  } catch (...) {
    return current_failure();
  }
}

template <class Object>
Failure* destroy(void* args) noexcept {
  delete static_cast<Subject<Object>*>(args)->object;
  return nullptr;
}

inline Failure* do_nothing(void* /*args*/) noexcept { return nullptr; }

void add_error_functions(Api& api);

}  // namespace hotstart::pjrt
