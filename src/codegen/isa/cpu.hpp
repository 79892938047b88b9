#pragma once

// What a CPU has beyond OpenCL C.

#include <string>

namespace fusion_cache::codegen::cpu {

/// A statement that fetches the line at `pointer` into the second-level cache. It needs lines of its own.
inline std::string prefetch(const std::string& pointer) {
  return "#if defined(__x86_64__) || defined(__aarch64__)\n__builtin_prefetch((const void*)(size_t)" + pointer +
         ", 0, 2);\n#endif";
}

}  // namespace fusion_cache::codegen::cpu
