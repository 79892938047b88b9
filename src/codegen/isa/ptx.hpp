#pragma once

// NVIDIA's instructions, each as an OpenCL C statement of one or more lines. Operands are expressions, and results are
// variables. `Target` says which of them a device has.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <span>
#include "fusion_cache/types.hpp"

namespace fusion_cache::codegen::ptx {

inline constexpr std::int64_t kWarp = 32;
inline constexpr std::int64_t kLineBytes = 128;

template <std::size_t count>
using Registers = std::array<std::string, count>;

/// `"r"(a), "r"(b)`.
std::string bound(std::string_view constraint, std::span<const std::string> operands);

// With `has_native_math`.

/// 2^x to about 2 ULP, with subnormal results flushed to zero.
std::string ex2_approx_ftz(const std::string& result, const std::string& x);

// With `has_streaming_loads`.

/// Loads one, two or four words that the caches should drop first.
std::string ld_global_cs(const std::vector<std::string>& words, const std::string& pointer);

// With `lets_groups_wait`.

/// Starts to bring a line into the second-level cache, which all multiprocessors share.
std::string prefetch_l2(const std::string& pointer);
/// Waits until a word reaches `least`. Later loads see what any multiprocessor wrote before it released that word.
std::string await_word(const std::string& pointer, const std::string& least);
/// Adds 1 to a word once the group's earlier writes can be seen, and gives its old value.
std::string atom_inc_release(const std::string& old, const std::string& pointer);

// With `has_shuffles`.

/// Gives the `word` of the lane whose number differs by the bits of `mask`. The whole warp must take part.
std::string shfl_bfly(const std::string& result, const std::string& word, const std::string& mask);

/// Gives the first lane's `word`, which tells the compiler that it is the same for the whole warp.
std::string shfl_first(const std::string& result, const std::string& word);
/// Gives 1 if the condition holds in any lane of the warp, and else 0.
std::string vote_any(const std::string& result, const std::string& condition);

// With `has_pair_conversions`.

/// Widens the two halves of a word.
std::string cvt_from_f16x2(const std::string& low, const std::string& high, const std::string& word);
/// Rounds two floats to `type`, which is f16 or bf16, and packs them.
std::string cvt_to_pair(DType type, const std::string& word, const std::string& low, const std::string& high);

// With `has_mma`. An address in local memory is a `uint`.

/// Starts to copy 16 bytes to local memory. Where `is_inside` is given and false, they are zeros and nothing is read.
std::string cp_async_16(const std::string& local_address, const std::string& source, const std::string& is_inside);
/// Makes a group of the copies that were started since the last one.
std::string cp_async_commit_group();
std::string cp_async_wait_group(std::int64_t still_in_flight);
std::string cp_async_wait_all();

enum class Layout : std::uint8_t { AsStored, Transposed };

/// Reads four 8 x 8 matrices of 16-bit elements. Each lane gives the address of one row.
std::string ldmatrix_x4(const Registers<4>& fragment, const std::string& local_address, Layout layout);
/// Adds the product of a 16 x 16 and a 16 x 8 matrix of `type` to sums in f32.
std::string mma_m16n8k16(DType type, const Registers<4>& sums, const Registers<4>& a, const Registers<2>& b);
/// `(a & b) ^ c` in one instruction, which the compiler splits where both are literals.
std::string and_xor(const std::string& result, const Registers<3>& operands);
/// `a * b + c` in each half of a word, which holds two of `type`: f16 or bf16.
std::string fma_pair(DType type, const std::string& result, const Registers<3>& operands);
/// A barrier for one warp, which also orders its accesses to memory.
std::string bar_warp_sync();

}  // namespace fusion_cache::codegen::ptx
