#pragma once

// The stored form of plain values: cereal's portable archive, little-endian, with fixed widths and bounded counts.
// A struct takes part through `static void fields(auto& self, auto& archive)`.

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/fail.hpp"
#include "base/hash.hpp"

namespace fusion_cache {

class Writer {
 public:
  Writer();
  ~Writer();
  template <class... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }
  [[nodiscard]] std::string bytes() const;
  /// See `Reader::has_format`. The newest format is written.
  static constexpr bool has_format(int /*format*/) { return true; }

 private:
  void put_integer(std::uint64_t value, std::size_t width);
  void put(const std::string& text);
  void put(double value) { put(std::bit_cast<std::uint64_t>(value)); }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      put_integer(static_cast<std::uint64_t>(value), sizeof(T));
    } else {
      T::fields(value, *this);
    }
  }

  struct Stream;
  std::unique_ptr<Stream> stream_;
};

/// Refuses bytes that end early, nest too deeply or announce more items than they can hold.
class Reader {
 public:
  explicit Reader(std::string_view bytes, int format = 1);
  ~Reader();
  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  void expect_end() const;
  /// For a type that reads only the first fields of another.
  void skip_to_end() { left_ = 0; }
  /// Whether the bytes have the fields that this format added.
  [[nodiscard]] bool has_format(int format) const { return format_ >= format; }

 private:
  static constexpr int kMaxDepth = 200;

  std::uint64_t get_integer(std::size_t width);
  std::size_t get_count();
  void get(std::string& text);
  void get(double& value) { value = std::bit_cast<double>(get_integer(sizeof value)); }
  template <class T>
  void get(std::vector<T>& items) {
    items.clear();
    for (std::size_t left = get_count(); left > 0; --left) get(items.emplace_back());
  }
  template <class T>
  void get(std::optional<T>& item) {
    item.reset();
    if (get_integer(1) != 0) get(item.emplace(T{}));
  }
  template <class T>
  void get(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = static_cast<T>(get_integer(sizeof(T)));
    } else {
      if (++depth_ > kMaxDepth) refuse("stored data is nested more than {} deep", kMaxDepth);
      T::fields(value, *this);
      --depth_;
    }
  }

  struct Stream;
  std::unique_ptr<Stream> stream_;
  std::size_t left_;
  int format_;
  int depth_ = 0;
};

template <class... Values>
std::string encode(const Values&... values) {
  Writer writer;
  writer(values...);
  return writer.bytes();
}

template <class T>
T decode(std::string_view bytes, int format = 1) {
  T value;
  Reader reader(bytes, format);
  reader(value);
  reader.expect_end();
  return value;
}

template <class... Values>
Hash hash_of(const Values&... values) {
  return Hash::of(encode(values...));
}

}  // namespace fusion_cache
