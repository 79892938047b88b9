#include "frontend/python/source_text.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace fusion_cache::frontend {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

std::size_t count_characters(std::string_view utf8) {
  return utf8.size() - static_cast<std::size_t>(std::ranges::count_if(utf8, continues_character));
}

}  // namespace

SourceText::SourceText(std::string name, std::string_view text) : name_(std::move(name)) {
  if (text.size() > kMaxBytes) refuse("{} is longer than the limit of {} bytes", name_, kMaxBytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) refuse("{} is in UTF-16; save it as UTF-8", name_);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text_.reserve(text.size() + 1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") text_ += text[i] == '\r' ? '\n' : text[i];
  }
  if (!text_.ends_with('\n')) text_ += '\n';
  for (std::size_t i = 0; i < text_.size(); ++i) {
    if (text_[i] == '\n') line_begins_.push_back(i + 1);
  }
}

std::pair<std::size_t, std::string_view> SourceText::line_of(Span span) const {
  const auto next = std::ranges::upper_bound(line_begins_, std::min(span.begin, text_.size() - 1));
  return {static_cast<std::size_t>(next - line_begins_.begin()), at({*(next - 1), *next - 1})};
}

void SourceText::refuse_at(Span span, std::string_view message) const {
  constexpr std::size_t kContext = 80;
  const std::size_t begin = std::min(span.begin, text_.size() - 1);
  const std::size_t line = line_of(span).first;
  const std::size_t line_begin = line_begins_[line - 1];

  Span shown{std::max(line_begin, begin - std::min(begin, kContext)),
             std::min(text_.find('\n', begin), begin + kContext)};
  while (shown.begin < begin && continues_character(text_[shown.begin])) ++shown.begin;
  while (continues_character(text_[shown.end])) ++shown.end;
  std::string excerpt(at(shown));
  std::ranges::replace_if(
      excerpt, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  const std::size_t marked = count_characters(at({begin, std::clamp(span.end, begin, shown.end)}));
  throw LocatedError(fmt::format("{}:{}:{}: {}\n  {}\n  {}{}", name_, line,
                                 count_characters(at({line_begin, begin})) + 1, message, excerpt,
                                 std::string(count_characters(at({shown.begin, begin})), ' '),
                                 std::string(std::max<std::size_t>(marked, 1), '^')));
}

}  // namespace fusion_cache::frontend
