#pragma once

#include <fmt/core.h>

#include <utility>

#include "fusion_cache/error.hpp"

namespace fusion_cache {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

/// Refuses bad input.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::BadInput, format, std::forward<Args>(args)...);
}

}  // namespace fusion_cache
