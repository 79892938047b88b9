#include "ir/ties.hpp"

#include "base/collections.hpp"
#include "ir/descriptor.hpp"

namespace fusion_cache::ir {
namespace {

Size replaced(const Size& size, std::uint32_t symbol, const Size& value) {
  Shape symbols = tabulated(std::size_t{kMaxSymbols}, Size::symbol);
  symbols[symbol] = value;
  return size.substitute(symbols);
}

}  // namespace

void tie(std::uint32_t symbol, const Size& value, Ties& ties) {
  for (auto& [other, tied] : ties) tied = replaced(tied, symbol, value);
  ties.emplace(symbol, value);
}

bool tie(const Size& difference, Ties& ties) {
  std::vector<std::uint32_t> symbols = difference.symbols();
  std::ranges::reverse(symbols);
  for (const std::uint32_t symbol : symbols) {
    const Size rest = replaced(difference, symbol, 0);
    const std::optional<Size> factor = (difference - rest).divided_exactly(Size::symbol(symbol));
    const std::optional<Size> value = factor ? (rest * -1).divided_exactly(*factor) : std::nullopt;
    if (!value || *value == 0 || !value->is_not_negative() || contains(value->symbols(), symbol)) continue;
    const bool is_new = !ties.contains(symbol);
    tie(symbol, *value, ties);
    return is_new;
  }
  return false;
}

}  // namespace fusion_cache::ir
