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
/// Opens the stored form, which also travels alone, as `Fusion::serialize` gives it.
constexpr std::uint32_t kStoredTag = 0x31534346;  // "FCS1"

struct Stored {
  std::string descriptor;
  std::optional<ir::Names> names;
  std::optional<OwnKernel> kernel;
  static void fields(auto& self, auto& archive) { archive(self.descriptor, self.names, self.kernel); }
};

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
  return encode(kStoredTag, fusion() != nullptr ? Stored{fusion()->descriptor.encoded(), fusion()->names, {}}
                                                : Stored{"", {}, *own_kernel()});
}

Definition Definition::decoded(std::string_view bytes) {
  std::uint32_t tag = 0;
  Stored stored;
  Reader reader(bytes);
  reader(tag);
  if (tag != kStoredTag) refuse("the bytes are not a fusion, or are from a newer release");
  reader(stored);
  reader.expect_end();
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
