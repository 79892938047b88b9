#include "program/pack.hpp"

#include <algorithm>
#include <map>

#include "base/archive.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::program {
namespace {

/// Each member's record holds the whole binary, so that none depends on another.
constexpr std::size_t kMostMembers = 8;
/// Compiling, linking and storing even an empty member takes PoCL as long as this many bytes of source do.
constexpr std::size_t kCostOfMember = 4'000;

/// Its kernels and helpers.
std::vector<std::string> functions_of(const Program& program) {
  auto names = mapped(program.schedule.launches, [](const Launch& launch) { return launch.entry; });
  for (const std::string& line : split(program.source.text, '\n')) {
    if (line.starts_with("HELPER ")) names.push_back(split(line.substr(0, line.find('(')), ' ').back());
  }
  return names;
}

}  // namespace

std::string packed_name(const std::string& name, const Hash& source) { return name + "_" + source.hex(); }

Source packed(std::span<const Program> members) {
  Source pack{"", members.front().source.options};
  for (const Program& member : members) {
    const Hash source = hash_of(member.source);
    const std::vector<std::string> names = functions_of(member);
    for (const std::string& name : names) pack.text += fmt::format("#define {} {}\n", name, packed_name(name, source));
    pack.text += member.source.text;
    for (const std::string& name : names) pack.text += fmt::format("#undef {}\n", name);
  }
  return pack;
}

std::vector<std::vector<std::size_t>> deal_into_packs(std::span<const Source> sources,
                                                      const std::vector<bool>& may_share, std::size_t lanes) {
  const auto cost = [&](std::size_t i) { return kCostOfMember + sources[i].text.size(); };
  auto order = tabulated(sources.size(), [](std::size_t i) { return i; });
  std::ranges::stable_sort(order, std::greater(), cost);
  const auto total_cost = [&](const std::vector<std::size_t>& pack) {
    std::size_t total = 0;
    for (const std::size_t i : pack) total += cost(i);
    return total;
  };
  std::vector<std::vector<std::size_t>> packs;
  std::map<std::string, std::vector<std::size_t>> by_options;
  for (const std::size_t i : order) (may_share[i] ? by_options[sources[i].options] : packs.emplace_back()).push_back(i);
  for (const auto& [options, members] : by_options) {
    // Each lane gets as many, and the cheapest pack with room takes the next program.
    const std::size_t rounds = (members.size() + lanes * kMostMembers - 1) / (lanes * kMostMembers);
    std::vector<std::vector<std::size_t>> dealt(std::min(members.size(), rounds * lanes));
    const auto load = [&](const std::vector<std::size_t>& pack) {
      return std::pair(pack.size() == kMostMembers, total_cost(pack));
    };
    for (const std::size_t i : members) std::ranges::min_element(dealt, {}, load)->push_back(i);
    append(packs, dealt);
  }
  std::ranges::stable_sort(packs, std::greater(), total_cost);
  return packs;
}

}  // namespace fusion_cache::program
