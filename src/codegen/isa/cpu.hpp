#pragma once

// What a CPU has beyond OpenCL C.

#include <string>

namespace fusion_cache::codegen::cpu {

/// A statement that fetches the line at `pointer` into the second-level cache. It needs lines of its own.
inline std::string prefetch(const std::string& pointer) {
  return "#if defined(__x86_64__) || defined(__aarch64__)\n__builtin_prefetch((const void*)(size_t)" + pointer +
         ", 0, 2);\n#endif";
}

/// A statement that stores a `uint4` past the caches. Other threads are sure to see it only after a `kFence`.
inline std::string store_streaming(const std::string& words, const std::string& pointer) {
  return "__builtin_nontemporal_store(" + words + ", " + pointer + ");";
}
inline constexpr const char* kFence = "__atomic_thread_fence(__ATOMIC_SEQ_CST);";

/// The value of a `uint`. Later reads see what was written before it was released.
inline std::string load_acquire(const std::string& pointer) {
  return "__atomic_load_n(" + pointer + ", __ATOMIC_ACQUIRE)";
}

/// Adds 1 to a `uint` after all earlier writes, and gives its old value.
inline std::string increment_release(const std::string& pointer) {
  return "__atomic_fetch_add(" + pointer + ", 1, __ATOMIC_ACQ_REL)";
}

}  // namespace fusion_cache::codegen::cpu
