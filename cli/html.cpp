#include "html.hpp"

#include <fmt/core.h>

#include "output.hpp"

namespace fusion_cache::cli {
namespace {

constexpr std::string_view kSharedStyle =
    R"(:root { color-scheme: light dark; --accent: #2f7bd9; --bad: #d9482f; --faint: #8883; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; width: 100%; }
th, td { padding: .25rem .6rem; text-align: left; border-bottom: 1px solid var(--faint); }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.bar { display: inline-block; height: .7em; margin-right: .4em; background: var(--accent); }
h2 { margin: 2.5rem 0 0; font-size: 1.15rem; }
a { color: var(--accent); }
)";

}  // namespace

std::string escaped(const std::string& text) {
  std::string html;
  for (const char c : valid_utf8(text)) {
    switch (c) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '"': html += "&quot;"; break;
      default: html += static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t' ? ' ' : c;
    }
  }
  return html;
}

std::string page_head(const std::string& title, std::string_view style) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>
{1}{2}</style>
<h1>{0}</h1>
)",
                     escaped(title), kSharedStyle, style);
}

}  // namespace fusion_cache::cli
