#pragma once

// Expressions that move vectors between global memory and registers.

#include "codegen/emit/functions.hpp"

namespace fusion_cache::codegen {

/// Registers from the bits in memory, and back. Encoding a narrow float rounds it.
std::string decode_bits(Functions& functions, const Vector& vector, const std::string& bits);
std::string encode_bits(Functions& functions, const Vector& vector, const std::string& value);

/// The name of `uint pack(low, high)`, which rounds two floats to a narrow type. It needs `has_pair_conversions`.
std::string pack_function(Functions& functions, DType type);

/// Whether a GPU can move the vector in whole words, from an element whose index is a multiple of `alignment`.
bool is_aligned(const Vector& vector, std::int64_t alignment);

/// The name of `vector load(pointer)`, for consecutive elements.
std::string load_function(Functions& functions, const Vector& vector, bool aligned);
/// The same for whole aligned words that NVIDIA's caches should drop first.
std::string load_once_function(Functions& functions, const Vector& vector);
/// The name of `void hint(pointer)`, which tells a CPU that the memory will soon be needed. Any address will do.
std::string prefetch_function(Functions& functions);
/// The name of `vector load(pointer, step)`.
std::string strided_load_function(Functions& functions, const Vector& vector);
/// The name of `void store(pointer, value)`, for consecutive elements.
std::string store_function(Functions& functions, const Vector& vector, bool aligned);
/// The name of `void store(pointer, value, step, first_lane)`. With `once`, whole vectors pass a CPU's caches.
std::string strided_store_function(Functions& functions, const Vector& vector, bool once = false);

}  // namespace fusion_cache::codegen
