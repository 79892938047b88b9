#pragma once

// The instructions that come with `Target::has_wgmma`, in the manner of ptx.hpp.

#include "codegen/isa/ptx.hpp"

namespace fusion_cache::codegen::ptx {

/// Four warps that multiply together.
inline constexpr std::int64_t kWarpGroup = 4 * kWarp;
inline constexpr std::int64_t kWgmmaRows = 64;

/// Does nothing, but has the kernel built for `sm_90a`, which may declare more than 48 KB of local memory.
std::string require_sm90a();

// An mbarrier is 8 bytes of local memory. Its phase ends when `count` arrivals have come.

std::string mbarrier_init(const std::string& barrier, std::int64_t count);
std::string mbarrier_arrive(const std::string& barrier);
/// Arrives when the work-item's copies have landed.
std::string mbarrier_arrive_after_copies(const std::string& barrier);
/// Keeps the phase from ending until the work-item's copies have landed, and does not count as an arrival.
std::string mbarrier_hold_for_copies(const std::string& barrier);
/// Waits for the end of the phase with this parity.
std::string mbarrier_wait(const std::string& barrier, const std::string& parity);
/// Shows what is in local memory to `wgmma`.
std::string fence_proxy_async();

// A named barrier is for `count` work-items. Number 0 is OpenCL's own.

std::string bar_sync(const std::string& number, std::int64_t count);
std::string bar_arrive(const std::string& number, std::int64_t count);
/// Also gives 1 if the condition holds for any of them, and else 0.
std::string bar_any(const std::string& result, std::int64_t number, std::int64_t count, const std::string& condition);

/// A warp group gives registers up, or waits for those that another has given up.
std::string setmaxnreg_dec(std::int64_t registers);
std::string setmaxnreg_inc(std::int64_t registers);

/// A `ulong` that describes a matrix in local memory, in lines of 128 swizzled bytes. Where the lines run across the
/// depth, further panels of them lie `panel_bytes` apart.
std::string matrix_descriptor(const std::string& local_address, std::int64_t panel_bytes);

/// Starts a product of 64 rows and a depth of 16. Each work-item has a sum for every other column.
struct Wgmma {
  DType type;
  std::vector<std::string> sums;
  std::vector<std::string> left;  ///< a descriptor, or four registers
  Layout left_layout;
  std::string right;  ///< a descriptor
  Layout right_layout;
  bool adds;  ///< otherwise it overwrites the sums
};
std::string wgmma(const Wgmma& product);
/// Comes before the first `wgmma`, and after other instructions have touched its registers.
std::string wgmma_fence();
std::string wgmma_commit_group();
std::string wgmma_wait_group(std::int64_t still_in_flight);
/// Keeps the compiler from moving the uses of a float, or of a word, across the instructions around this one.
std::string pin_float(const std::string& variable);
std::string pin_word(const std::string& variable);

}  // namespace fusion_cache::codegen::ptx
