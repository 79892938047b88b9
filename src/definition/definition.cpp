#include "definition/definition.hpp"

#include <filesystem>

#include "base/archive.hpp"

namespace fusion_cache::definition {
namespace {

/// Keeps a hand-written kernel's ID apart from every descriptor's.
constexpr std::uint32_t kOwnKernelTag = 0x314B4346;  // "FCK1"
/// Opens the stored form, which also travels alone, as `Fusion::serialize` gives it.
constexpr std::uint32_t kStoredTag = 0x31534346;  // "FCS1"

/// The same, where a kernel's thresholds follow.
constexpr std::uint32_t kStoredWithThresholdsTag = 0x32534346;  // "FCS2"

struct Stored {
  std::string descriptor;
  std::optional<ir::Names> names;
  std::optional<OwnKernel> kernel;
  static Stored decoded(std::string_view bytes) {
    std::uint32_t tag = 0;
    Stored stored;
    Reader reader(bytes);
    reader(tag);
    if (tag != kStoredTag && tag != kStoredWithThresholdsTag)
      refuse("the bytes are not a fusion, or are from a newer release");
    reader(stored);
    if (tag == kStoredWithThresholdsTag && stored.kernel) reader(stored.kernel->thresholds);
    reader.expect_end();
    return stored;
  }

  [[nodiscard]] ir::NamedDescriptor fusion() const {
    return {ir::Descriptor::decoded(descriptor), names.value_or(ir::Names{})};
  }

  static void fields(auto& self, auto& archive) { archive(self.descriptor, self.names, self.kernel); }
};

}  // namespace

Definition::Definition(ir::NamedDescriptor fusion)
    : body_(std::move(fusion)),
      id_(this->fusion()->descriptor.id()),
      signature_(ir::Signature::of(this->fusion()->descriptor, this->fusion()->names)),
      classifier_(this->fusion()->descriptor) {}

Definition::Definition(SharedTemplate kernel)
    : body_(std::move(kernel)),
      id_(hash_of(kOwnKernelTag, own_kernel()->description)),
      signature_(own_kernel()->signature()),
      exact_dimensions_(own_kernel()->constrained_dimensions()) {}

std::string Definition::encoded() const {
  if (fusion() != nullptr) return encode(kStoredTag, Stored{fusion()->descriptor.encoded(), fusion()->names, {}});
  const OwnKernel& kernel = own_kernel()->description;
  return kernel.thresholds.empty() ? encode(kStoredTag, Stored{"", {}, kernel})
                                   : encode(kStoredWithThresholdsTag, Stored{"", {}, kernel}, kernel.thresholds);
}

Definition Definition::decoded(std::string_view bytes, SharedTemplate (*parse)(OwnKernel)) {
  Stored stored = Stored::decoded(bytes);
  return stored.kernel ? Definition(parse(std::move(*stored.kernel))) : Definition(stored.fusion());
}

Hash Definition::id_of(std::string_view bytes) {
  const Stored stored = Stored::decoded(bytes);
  return stored.kernel ? hash_of(kOwnKernelTag, *stored.kernel) : Definition(stored.fusion()).id();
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

}  // namespace fusion_cache::definition
