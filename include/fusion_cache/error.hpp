#pragma once

#include <stdexcept>
#include <string>

#define FUSION_CACHE_API __attribute__((visibility("default")))

namespace fusion_cache {

enum class ErrorKind {
  BadInput,  ///< A description, file or argument is wrong. The message names the cause and the place.
  Device,    ///< There is no OpenCL device, or its driver failed, or refused to compile a source.
  Storage,   ///< A call whose job is to read or write a file could not do so.
  Miss,      ///< `find` has no such fusion, or `OnMiss::Fail` forbids a compile.
  Tuning,    ///< The tuner's worker is missing, or no candidate builds and gives the right result.
};

/// The one exception that the library throws, besides `std::bad_alloc`.
class FUSION_CACHE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace fusion_cache
