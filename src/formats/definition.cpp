#include "formats/definition.hpp"

#include <filesystem>

#include "base/archive.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "formats/source_text.hpp"
#include "formats/t1.hpp"

namespace fusion_cache::formats {
namespace {

/// Keeps a hand-written kernel's ID apart from every descriptor's.
constexpr std::uint32_t kOwnKernelTag = 0x314B4346;  // "FCK1"
constexpr std::size_t kMaxWarmSizes = 20'000;
/// Enough to meet every remainder that a variant can tell apart.
constexpr std::int64_t kSizesTriedInBucket = 8;

struct Stored {
  std::string descriptor;
  std::optional<ir::Names> names;
  std::optional<OwnKernel> kernel;
  static void fields(auto& self, auto& archive) { archive(self.descriptor, self.names, self.kernel); }
};

/// The run's largest size in each bucket, and its largest of each alignment; for an exact dimension, all its sizes.
std::vector<std::int64_t> representatives(const SizeRun& run, bool is_exact) {
  std::vector<std::int64_t> sizes;
  for (std::int64_t top = run.last; top >= run.first && sizes.size() <= kMaxWarmSizes;) {
    const std::int64_t low = std::max(run.first, is_exact ? top : plan::Range::bucket_of(top).low);
    std::vector<std::int64_t> alignments;
    for (std::int64_t size = top; size >= low && top - size < kSizesTriedInBucket * run.step; size -= run.step) {
      const std::int64_t alignment = size % 8 == 0 ? 8 : size % 4 == 0 ? 4 : 1;
      if (!contains(alignments, alignment)) sizes.push_back(size);
      alignments.push_back(alignment);
    }
    top -= ((top - low) / run.step + 1) * run.step;
  }
  return sizes;
}

}  // namespace

Definition::Definition(ir::NamedDescriptor fusion)
    : body_(std::move(fusion)),
      id_(this->fusion()->descriptor.id()),
      signature_(ir::Signature::of(this->fusion()->descriptor, this->fusion()->names)),
      classifier_(this->fusion()->descriptor) {}

Definition::Definition(OwnKernel kernel)
    : body_(std::move(kernel)),
      id_(hash_of(kOwnKernelTag, *own_kernel())),
      signature_(own_kernel()->signature()),
      exact_dimensions_(own_kernel()->constrained_dimensions()) {}

std::string Definition::encoded() const {
  return encode(fusion() != nullptr ? Stored{fusion()->descriptor.encoded(), fusion()->names, {}}
                                    : Stored{"", {}, *own_kernel()});
}

Definition Definition::decoded(std::string_view bytes) {
  auto stored = decode<Stored>(bytes);
  if (stored.kernel) return Definition(std::move(*stored.kernel));
  return Definition(
      ir::NamedDescriptor{ir::Descriptor::decoded(stored.descriptor), stored.names.value_or(ir::Names{})});
}

std::string Definition::text() const {
  return fusion() != nullptr ? print_fuse(fusion()->descriptor, fusion()->names) : own_kernel()->entry.source.text;
}

void Definition::classify(std::span<const std::int64_t> sizes, bool dense, plan::Variant& variant) const {
  classifier_.classify(sizes, dense, variant);
  for (std::size_t i = 0; i < exact_dimensions_.size(); ++i) {
    if (exact_dimensions_[i]) variant.dimensions[i] = {sizes[i], sizes[i]};
  }
}

plan::Variant Definition::classify(std::span<const std::int64_t> sizes, bool dense) const {
  plan::Variant variant;
  classify(sizes, dense, variant);
  return variant;
}

std::vector<std::vector<std::int64_t>> Definition::sizes_covering(const WarmLine& line) const {
  std::vector<std::vector<std::int64_t>> combinations(1);
  for (std::size_t i = 0; i < signature_.dimensions.size(); ++i) {
    if (line.at(i).empty()) {
      refuse("{0}: no size is given for dimension {1}; add a line warm({0}, {1}=...) or pass --dim {1}=N",
             signature_.name, signature_.dimensions[i]);
    }
    std::vector<std::int64_t> sizes;
    for (const SizeRun& run : line[i])
      append(sizes, representatives(run, i < exact_dimensions_.size() && exact_dimensions_[i]));
    if (sizes.size() * combinations.size() > kMaxWarmSizes)
      refuse("{}: a warm line covers more than {} sets of sizes", signature_.name, kMaxWarmSizes);
    std::vector<std::vector<std::int64_t>> longer;
    for (const auto& combination : combinations) {
      for (const std::int64_t size : sizes) longer.emplace_back(combination).push_back(size);
    }
    combinations = std::move(longer);
  }
  // A range may run into sizes that the fusion cannot take; only a line with no possible size is an error.
  std::map<plan::Variant, std::vector<std::int64_t>> largest;
  for (const auto& sizes : combinations) {
    if (!signature_.accepts(sizes)) continue;
    std::vector<std::int64_t>& kept = largest[classify(sizes, true)];
    kept = std::max(kept, sizes);
  }
  if (largest.empty()) signature_.check(combinations.front());
  return mapped(largest, [](const auto& entry) { return entry.second; });
}

std::vector<SharedDefinition> parse_definitions(std::string_view fuse_text, const std::string& file_name) {
  std::vector<SharedDefinition> definitions;
  for (FuseDefinition& parsed : parse_fuse(fuse_text, file_name)) {
    auto definition = std::make_shared<Definition>(std::move(parsed.fusion));
    definition->warm_lines = std::move(parsed.warm_lines);
    definitions.push_back(std::move(definition));
  }
  return definitions;
}

std::vector<SharedDefinition> read_definitions(const std::string& path) {
  const std::string text = read_file(path, SourceText::kMaxBytes);
  if (!lowercase(path).ends_with(".json")) return parse_definitions(text, path);
  try {
    return {std::make_shared<const Definition>(parse_t1(text, std::filesystem::path(path).parent_path()))};
  } catch (const Error& error) {
    refuse("{}: {}", path, error.what());
  }
}

}  // namespace fusion_cache::formats
