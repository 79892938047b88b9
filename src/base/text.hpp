#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fusion_cache {

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::vector<std::string> split(std::string_view text, char separator);
std::string replace_all(std::string text, std::string_view from, std::string_view to);
std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);

/// Two lowercase digits for each byte.
std::string hex_of(std::string_view bytes);
std::optional<std::string> bytes_from_hex(std::string_view text);

/// "1 trial", "2 trials".
std::string counted(std::size_t count, std::string_view noun);

enum class Likeness : std::uint8_t { Likely, Any };
/// "; did you mean 'x'?" where one of `known` is a likely correction of `word`. Otherwise nothing, or with
/// `Likeness::Any`, a mention of the nearest.
std::string suggestion(std::string_view word, const std::vector<std::string>& known,
                       Likeness likeness = Likeness::Likely);

/// The number that `text` spells, whole and in any locale.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// The bytes in "200M", "1.5G" or "64KiB". K, M, G and T are powers of 1000, and with an "i" of 1024.
std::optional<std::int64_t> parse_bytes(std::string_view text);

/// "12.3 us", "4.56 ms".
std::string format_duration(double nanoseconds);
/// "12.3 kB", "4.56 GB".
std::string format_bytes(double bytes);

}  // namespace fusion_cache
