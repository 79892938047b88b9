#pragma once

#include <string>
#include <string_view>

namespace fusion_cache::cli {

/// Any bytes as text, in an element or in an attribute between double quotes.
std::string escaped(const std::string& text);
/// A page up to the end of its heading, in light and dark. `style` has further rules.
std::string page_head(const std::string& title, std::string_view style);

}  // namespace fusion_cache::cli
