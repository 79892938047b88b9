#pragma once

// How the layer hands captured launches to `fusion-cache exec`, which alone knows the totals of all processes. The
// layer writes a folder for each candidate into a staging folder, and appends lines of JSON to a log there. A line has:
//
//   id                     the same for launches of one kernel with one geometry
//   kernel, global, local  for the summary
//   launches, ns           what they have added since the last line
//   folder, reason         where it is saved, or why it is not; either may be empty

#include <algorithm>
#include <cstdint>
#include <string>

namespace fusion_cache::layer {

inline constexpr const char* kCaptureVariable = "FUSION_CACHE_CAPTURE";
inline constexpr const char* kCaptureLog = "log";
inline constexpr const char* kCapturedT1File = "kernel.json";

inline constexpr std::size_t kCapturedLaunches = 8;
/// That is the most that the reader of T1 files takes.
inline constexpr std::size_t kLargestCapturedFile = 200'000'000;
inline constexpr std::size_t kLargestCapture = 1'000'000'000;
inline constexpr const char* kNoRoom = "does not fit the cap of 1 GB";

/// A name from a program's source, fit for a file.
inline std::string file_name_for(std::string name) {
  constexpr std::size_t kLongest = 64;
  const auto is_odd = [](char c) { return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9'); };
  std::ranges::replace_if(name, is_odd, '_');
  return name.substr(0, kLongest);
}

}  // namespace fusion_cache::layer
