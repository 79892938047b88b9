#include "misses.hpp"

#include "api/recorded.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "frontend/definitions.hpp"
#include "frontend/fuse/sizes.hpp"
#include "output.hpp"

namespace fusion_cache::cli {
namespace {

using definition::SharedDefinition;

constexpr int kMissesFormat = 1;
constexpr std::size_t kLargestList = 64'000'000;
constexpr std::size_t kMostMisses = 10'000;
constexpr int kDeepestList = 8;
constexpr std::size_t kLongestName = 256;
/// In the order of `plan::Layout`, from 1.
constexpr std::array<std::string_view, 3> kLayoutNames{"dense", "pitched", "strided"};

Json miss_json(const store::Request& request, const ir::Signature& signature) {
  Json miss{{"sizes", request.sizes}};
  if (request.variant.dense) return miss;
  miss["layouts"] = tabulated(signature.tensor_count(), [&](std::size_t i) {
    return std::string(kLayoutNames.at(static_cast<std::size_t>(request.variant.layout_of(i)) - 1));
  });
  return miss;
}

const Json& list_at(const Json& object, const char* key) {
  if (!object.at(key).is_array()) refuse("'{}' must be a list", key);
  return object.at(key);
}

SharedDefinition listed_definition(const std::string& hex, const Hash& id) {
  const std::optional<std::string> bytes = bytes_from_hex(hex);
  if (!bytes) refuse("its descriptor is not hexadecimal");
  const auto no_code =
      [](definition::OwnKernel) -> definition::SharedTemplate {  // NOLINT(performance-unnecessary-value-param)
    refuse("it holds a kernel's code, which such a list may not");
  };
  auto found = std::make_shared<const definition::Definition>(definition::Definition::decoded(*bytes, no_code));
  if (found->id() != id) refuse("its descriptor has another ID");
  const ir::Signature& signature = found->signature();
  // They are printed in logs.
  for (const std::string& name : {signature.name, join(signature.dimensions)}) {
    if (name.size() > kLongestName * (1 + signature.dimensions.size()) ||
        std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == 127; }))
      refuse("a name is too long, or holds a control character");
  }
  return found;
}

runtime::Case listed_case(const Json& miss, const SharedDefinition& definition) {
  const ir::Signature& signature = definition->signature();
  auto sizes = mapped(list_at(miss, "sizes"), [](const Json& size) {
    if (!size.is_number_unsigned() || size.get<std::uint64_t>() > frontend::kLargestSize)
      refuse("a size must be a whole number from 0 to 2**48");
    return size.get<std::int64_t>();
  });
  if (sizes.size() != signature.dimensions.size() || !signature.accepts(sizes))
    refuse("{} cannot have the sizes {}", signature.name, miss["sizes"].dump().substr(0, kLongestName));
  runtime::Case wanted = runtime::Case::of(definition, std::move(sizes));
  if (!miss.contains("layouts") || definition->own_kernel() != nullptr) return wanted;
  const auto layouts = mapped(list_at(miss, "layouts"), [](const Json& name) {
    const std::size_t position = position_of(kLayoutNames, name.get<std::string>());
    if (position == kLayoutNames.size()) refuse("a layout must be dense, pitched or strided");
    return static_cast<plan::Layout>(position + 1);
  });
  if (layouts.size() != signature.tensor_count()) refuse("it needs a layout for each of its tensors");
  return wanted.laid_out(layouts);
}

SharedDefinition definition_for(const Json& fusion, const std::vector<runtime::Case>& trusted,
                                store::Catalog& catalog) {
  const Hash id = Hash::from_hex(fusion.at("id").get<std::string>());
  if (id == Hash{}) refuse("its ID must be 32 hexadecimal digits");
  for (const runtime::Case& known : trusted) {
    if (known.definition->id() == id) return known.definition;
  }
  if (SharedDefinition stored = api::stored_definition(catalog, id)) return stored;
  if (fusion.contains("descriptor")) return listed_definition(fusion["descriptor"].get<std::string>(), id);
  print_warning(fmt::format("the hand-written kernel {} is left out; warm its own file too", id.hex()));
  return nullptr;
}

}  // namespace

std::string misses_text(store::Store& store) {
  Json fusions = Json::array();
  Hash last;
  for (const store::DefinitionRecord& record : store.list<store::DefinitionRecord>()) {
    std::vector<store::Request> requests = store.list<store::Request>(record.id);
    std::erase_if(requests, [](const store::Request& request) { return !request.was_missed; });
    if (std::exchange(last, record.id) == record.id || requests.empty()) continue;
    const SharedDefinition definition = frontend::decode_definition(record.body);
    const ir::Signature& signature = definition->signature();
    Json fusion{{"name", signature.name},
                {"id", record.id.hex()},
                {"dimensions", signature.dimensions},
                {"misses", mapped(requests, [&](const store::Request& one) { return miss_json(one, signature); })}};
    if (definition->fusion() != nullptr) fusion["descriptor"] = hex_of(record.body);
    fusions.push_back(std::move(fusion));
  }
  return json_text({{"format", kMissesFormat}, {"fusions", fusions}});
}

std::vector<runtime::Case> read_misses(const std::string& path, const std::vector<runtime::Case>& trusted,
                                       store::Catalog& catalog) {
  const std::string text = read_file(path, kLargestList);
  std::vector<runtime::Case> cases;
  std::string place = path;
  try {
    const Json list = Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
      if (depth > kDeepestList) refuse("it is nested more than {} deep", kDeepestList);
      return true;
    });
    if (list.at("format") != kMissesFormat) refuse("it is not in format {}; use a newer release", kMissesFormat);
    std::size_t count = 0;
    for (const Json& fusion : list_at(list, "fusions"))
      count += std::max<std::size_t>(list_at(fusion, "misses").size(), 1);
    if (count > kMostMisses) refuse("it lists {} misses, and the limit is {}", count, kMostMisses);
    for (std::size_t number = 1; const Json& fusion : list["fusions"]) {
      place = fmt::format("{}: fusion {}", path, number++);
      const SharedDefinition definition = definition_for(fusion, trusted, catalog);
      if (definition)
        append(cases, mapped(fusion["misses"], [&](const Json& miss) { return listed_case(miss, definition); }));
    }
  } catch (const std::exception& error) {
    refuse("{}: {}", place, error.what());
  }
  return cases;
}

}  // namespace fusion_cache::cli
