#include "verify/mutants.hpp"

#include <fmt/core.h>

#include <map>
#include <regex>

#include "base/text.hpp"

namespace fusion_cache::test {
namespace {

constexpr std::string_view kTerm = "a term dropped";
constexpr std::string_view kBound = "a bound off by one";
constexpr std::string_view kEdge = "an edge unwritten";
constexpr std::string_view kStride = "a stride ignored";

struct Rule {
  std::string_view fault;
  Risk risk;
  std::regex pattern;
  const char* replacement;  // in which SIZE is one of the kernel's dimensions
};

const std::vector<Rule>& rules() {
  constexpr Risk kSafe = Risk::StaysInBounds;
  // A statement that stores into an output, and the index at which it does.
  static const std::regex kStore(R"(^( *)((?:\w+\(&)?out\d*\[([^\]]+)\](?: = |, ).*;)$)");
  static const std::regex kTensorCoreProduct(R"(^( *)(asm volatile\("(mma|//sm_90a wgmma\.mma_async)\..*)$)");
  static const std::vector<Rule> kRules{
      {kTerm, kSafe, std::regex(R"( [-+*] (v\d+(\.\w+)*|t\d+|a\d+\.hi)\b)"), ""},
      {kTerm, kSafe, std::regex(R"(^( *)(\w+(\[[^=]*\])? = mad_\w+\(.*;|(sum|total|a\d+) \+?= .*;)$)"), "$1if (0) $2"},
      {kTerm, kSafe, kTensorCoreProduct, "$1if (0) $2"},
      {kTerm, kSafe, kTensorCoreProduct, "$1if (get_group_id(0) != get_num_groups(0) / 2) $2"},
      // Only in sums. A maximum shows one element of a row in each run, so no short test sees all that one group reads.
      {kTerm, kSafe,
       std::regex(R"(^( *)((sum \+= |a\d+ = .* \+ |(c\d+|(block|scores|tile_sums)\[[^=]*\]) = mad_).*;)$)"),
       "$1if (get_group_id(0) != get_num_groups(0) / 2) $2"},

      {kBound, Risk::Any, std::regex(" < "), " <= "},
      {kBound, Risk::Any, std::regex(" < "), " + 1 < "},
      {kBound, Risk::Any, std::regex(" (<|>)= "), " $1 "},
      {kBound, Risk::Any, std::regex(R"((for \(\w+ \w+ = )([^;]+);)"), "$1($2) + 1;"},
      {kBound, Risk::Any, std::regex(R"(\((D\d - \d+)\))"), "($1 - 1)"},
      {kBound, kSafe, std::regex(" < lines_left"), " + 1 < lines_left"},
      {kBound, kSafe, std::regex(R"((if \((row|column)(_\d+)?) < )"), "$1 + 1 < "},
      {kBound, kSafe, std::regex(R"((const int (counts|inside)\w* = \w+) < )"), "$1 + 1 < "},

      {kEdge, kSafe, kStore, "$1if (($3) != 0) $2"},
      {kEdge, kSafe, kStore, "$1if (get_group_id(0) + 1 < get_num_groups(0)) $2"},
      {kEdge, kSafe, kStore, "$1if (get_local_id(0) + 1 < get_local_size(0) || get_group_id(0) != 1) $2"},
      {kEdge, kSafe, kStore, "$1if (SIZE % 2 == 0 || ($3) / 32 != 1) $2"},

      {kStride, Risk::Any, std::regex(R"(([*,] )stride\d+\b)"), "$01 1"},
      {kStride, Risk::Any, std::regex(R"(\* stride\d+\b)"), "* SIZE"},
      {kStride, kSafe, std::regex(R"(((in|out)\d*\[[^\]]*\* )(\(uint\))?(D\d|stride\d+|pitch)\b)"), "$01 0"},
      {kStride, kSafe, std::regex(R"(^( *)((in|out)\d+|from(_\d+)?) \+= .*;$)"), ""},
  };
  return kRules;
}

}  // namespace

std::vector<Mutant> mutants_of(const std::string& source, Risk risk) {
  const std::regex parameter(R"((long|int) (D\d)\b)");
  std::string size = "1";
  std::vector<Mutant> mutants;
  for (std::size_t start = 0, end = 0; start < source.size(); start = end + 1) {
    end = std::min(source.find('\n', start), source.size());
    const std::string line = source.substr(start, end - start);
    if (line.starts_with("kernel ")) size = "1";
    if (std::smatch found; std::regex_search(line, found, parameter)) size = found[2];
    if (trimmed(line).starts_with("//") || line.find('#') != std::string::npos) continue;
    for (const Rule& rule : rules()) {
      if (risk == Risk::StaysInBounds && rule.risk != risk) continue;
      for (std::sregex_iterator match(line.begin(), line.end(), rule.pattern), none; match != none; ++match) {
        const std::string changed = line.substr(0, static_cast<std::size_t>(match->position())) +
                                    match->format(replace_all(rule.replacement, "SIZE", size)) + match->suffix().str();
        mutants.push_back({rule.fault, fmt::format("{}\n{}", line, changed),
                           std::string(source).replace(start, line.size(), changed)});
      }
    }
  }
  return mutants;
}

std::vector<Mutant> sample_of(std::vector<Mutant> mutants, std::size_t count, Random& random) {
  for (std::size_t i = mutants.size(); i > 1; --i) std::swap(mutants[i - 1], mutants[random.below(i)]);
  std::map<std::string_view, std::size_t> taken;
  std::erase_if(mutants, [&](const Mutant& mutant) { return ++taken[mutant.fault] > count; });
  return mutants;
}

}  // namespace fusion_cache::test
