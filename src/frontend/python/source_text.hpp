#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fusion_cache/error.hpp"

namespace fusion_cache::frontend {

/// A stretch of a `SourceText`, in bytes.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// An error that already says where it is.
class LocatedError : public Error {
 public:
  explicit LocatedError(const std::string& message) : Error(ErrorKind::BadInput, message) {}
};

/// Text in Python's syntax, without its byte-order mark and with every line ending in a line feed.
class SourceText {
 public:
  static constexpr std::size_t kMaxBytes = 4'000'000;

  SourceText(std::string name, std::string_view text);
  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] std::string_view at(Span span) const { return text().substr(span.begin, span.end - span.begin); }

  [[nodiscard]] const std::string& name() const { return name_; }
  /// The line on which the span begins: its number from 1, and its text.
  [[nodiscard]] std::pair<std::size_t, std::string_view> line_of(Span span) const;

  /// Throws the message with the file, line and column, and the offending text underlined.
  [[noreturn]] void refuse_at(Span span, std::string_view message) const;

  /// Runs `work`, and places its errors at `span` unless they have a place.
  template <class Work>
  auto locating(Span span, const Work& work) const {
    try {
      return work();
    } catch (const LocatedError&) {
      throw;
    } catch (const Error& error) {
      refuse_at(span, error.what());
    }
  }

 private:
  std::string name_;
  std::string text_;
  std::vector<std::size_t> line_begins_{0};
};

}  // namespace fusion_cache::frontend
