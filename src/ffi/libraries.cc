#include "ffi/libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/error.h"
#include "base/fork.h"

namespace hotstart::ffi {
namespace {

struct Exports {
  Mutex mutex;
  std::map<std::string, void*, std::less<>> functions;
};

/// Never destroyed: a thread may compile during the exit.
Exports& exports() {
  static auto* const instance = new Exports;
  return *instance;
}

/// Null if the dynamic section has no such entry.
template <class T>
const T* table_of(const link_map& library, int64_t tag) {
  for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != tag) continue;
    const uintptr_t address = entry->d_un.d_ptr;  // Not every loader has relocated it.
    return reinterpret_cast<const T*>(address < library.l_addr ? library.l_addr + address : address);
  }
  return nullptr;
}

/// Only a hash table tells how many symbols there are. In GNU's, they end with the last chain.
size_t count_symbols(const link_map& library) {
  if (const auto* table = table_of<uint32_t>(library, DT_HASH)) return table[1];
  const auto* table = table_of<uint32_t>(library, DT_GNU_HASH);
  if (table == nullptr) return 0;
  const uint32_t first_hashed = table[1];
  const std::span buckets(table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t)), table[0]);
  uint32_t last = buckets.empty() ? 0 : std::ranges::max(buckets);
  if (last < first_hashed) return first_hashed;
  const uint32_t* chains = buckets.data() + buckets.size();
  while ((chains[last - first_hashed] & 1) == 0) ++last;
  return last + 1;
}

}  // namespace

void load_library(const std::filesystem::path& path) {
  if (std::error_code error; !is_regular_file(path, error)) {
    throw Error(StatusCode::NotFound, fmt::format("cannot load the library {}: there is no such file", path.string()));
  }
  // With a bare name, dlopen would search the system's folders.
  void* const handle = dlopen(absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  link_map* library = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library)) != 0) {
    invalid({}, "cannot load the library {}: {}", path.string(), dlerror());
  }

  const char* const names = table_of<char>(*library, DT_STRTAB);
  const std::scoped_lock lock(exports().mutex);
  for (const auto& symbol : std::span(table_of<ElfW(Sym)>(*library, DT_SYMTAB), count_symbols(*library))) {
    const std::string_view name = names + symbol.st_name;
    const bool is_mangled = name.starts_with("_Z");
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || is_mangled) continue;
    exports().functions.emplace(name, reinterpret_cast<void*>(library->l_addr + symbol.st_value));
  }
}

void* exported_function(std::string_view name) {
  const std::scoped_lock lock(exports().mutex);
  const auto found = exports().functions.find(name);
  return found != exports().functions.end() ? found->second : nullptr;
}

std::vector<std::string> exported_function_names() {
  const std::scoped_lock lock(exports().mutex);
  std::vector<std::string> names;
  names.reserve(exports().functions.size());
  for (const auto& [name, function] : exports().functions) names.push_back(name);
  return names;
}

}  // namespace hotstart::ffi
