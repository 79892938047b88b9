#pragma once

#include <stdexcept>
#include <string>

#define FUSION_CACHE_API __attribute__((visibility("default")))

namespace fusion_cache {

enum class ErrorKind {
  BadInput,  ///< A description, file or argument is wrong. The message names the cause and the place.
  Device,    ///< There is no OpenCL device, or its driver reported a failure.
  Storage,   ///< A call whose job is to read or write a file could not do so.
  Miss,      ///< A launch is not in the cache, and the policy is `OnMiss::Fail`.
  Tuning,    ///< The tuner's worker is missing, or no candidate gave the right result.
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
