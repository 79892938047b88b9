#pragma once

#include <cstdint>
#include <vector>

#include "frontend/python/source_text.hpp"

namespace fusion_cache::frontend {

struct Token {
  enum class Kind : std::uint8_t { Name, Number, String, Symbol, Newline, End };
  Kind kind;
  Span span;
  std::size_t indent;  ///< the width of the white space that starts its statement
};

/// Python's tokens. Comments, blank lines and line breaks inside brackets leave none.
std::vector<Token> tokenize(const SourceText& source);

}  // namespace fusion_cache::frontend
