#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace fusion_cache {

/// An XXH3-128 digest: the key of every stored record.
struct Hash {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  static Hash of(std::string_view bytes);
  /// Gives the zero hash unless `text` is 32 hexadecimal digits.
  static Hash from_hex(std::string_view text);
  [[nodiscard]] std::string hex() const;
  /// As tables show it.
  [[nodiscard]] std::string short_hex() const { return hex().substr(0, 12); }
  /// Whether the text is its digits, or at least the first 4.
  [[nodiscard]] bool is_spelt_by(std::string_view text) const { return text.size() >= 4 && hex().starts_with(text); }

  auto operator<=>(const Hash&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.high, self.low); }
};

}  // namespace fusion_cache
