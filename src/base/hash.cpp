#include "base/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <charconv>

namespace fusion_cache {

Hash Hash::of(std::string_view bytes) {
  const XXH128_hash_t digest = XXH3_128bits(bytes.data(), bytes.size());
  return {digest.high64, digest.low64};
}

Hash Hash::from_hex(std::string_view text) {
  const auto read = [](std::string_view digits, std::uint64_t& half) {
    return std::from_chars(digits.begin(), digits.end(), half, 16).ptr == digits.end();
  };
  Hash hash;
  return text.size() == 32 && read(text.substr(0, 16), hash.high) && read(text.substr(16), hash.low) ? hash : Hash{};
}

std::string Hash::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

}  // namespace fusion_cache
