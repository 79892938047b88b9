#include "definition/definition.hpp"

#include <filesystem>

#include "base/archive.hpp"
#include "base/collections.hpp"
#include "definition/stand_in.hpp"

namespace fusion_cache::definition {
namespace {

/// Keeps a hand-written kernel's ID apart from every descriptor's.
constexpr std::uint32_t kOwnKernelTag = 0x314B4346;  // "FCK1"
/// Opens the stored form, which also travels alone, as `Fusion::serialize` gives it.
constexpr std::uint32_t kStoredTag = 0x31534346;  // "FCS1"

/// The same, where a kernel's thresholds follow.
constexpr std::uint32_t kStoredWithThresholdsTag = 0x32534346;  // "FCS2"

/// The same, where a fusion's assumptions and its stand-in follow.
constexpr std::uint32_t kStoredWithStandInTag = 0x33534346;  // "FCS3"

/// The same as that, where the number of a model's weights follows.
constexpr std::uint32_t kStoredWithWeightsTag = 0x34534346;  // "FCS4"

/// The same as the plain form, where a kernel's thresholds, additions and remainder follow.
constexpr std::uint32_t kStoredWithAdditionsTag = 0x35534346;  // "FCS5"

Hash id_of_kernel(const OwnKernel& kernel) {
  return kernel.has_additions() ? hash_of(kOwnKernelTag, kernel, OwnKernel::Additions<const OwnKernel>{kernel})
                                : hash_of(kOwnKernelTag, kernel);
}

struct Stored {
  std::string descriptor;
  std::optional<ir::Names> names;
  std::optional<OwnKernel> kernel;
  std::vector<ir::Condition> assumptions = {};
  std::string general = {};  ///< the stand-in's descriptor; its names are the fusion's
  std::uint32_t weight_count = 0;

  static Stored decoded(std::string_view bytes) {
    std::uint32_t tag = 0;
    Stored stored;
    Reader reader(bytes);
    reader(tag);
    if (!contains(std::array{kStoredTag, kStoredWithThresholdsTag, kStoredWithStandInTag, kStoredWithWeightsTag,
                             kStoredWithAdditionsTag},
                  tag))
      refuse("the bytes are not a fusion, or are from a newer release");
    reader(stored);
    if (tag == kStoredWithThresholdsTag && stored.kernel) reader(stored.kernel->thresholds);
    if (tag == kStoredWithAdditionsTag && stored.kernel) {
      OwnKernel::Additions<OwnKernel> additions{*stored.kernel};
      OwnKernel::Remainder<OwnKernel> remainder{*stored.kernel};
      reader(stored.kernel->thresholds, additions, remainder);
    }
    if (tag == kStoredWithStandInTag || tag == kStoredWithWeightsTag) reader(stored.assumptions, stored.general);
    if (tag == kStoredWithWeightsTag) reader(stored.weight_count);
    reader.expect_end();
    return stored;
  }

  [[nodiscard]] std::shared_ptr<const StandIn> stand_in(const Definition& fusion) const {
    if (assumptions.empty()) return nullptr;
    const std::size_t dimensions = fusion.signature().dimensions.size();
    const auto symbols = tabulated(dimensions, ir::Size::symbol);
    const auto checked = [&](const ir::Condition& assumed) {
      return ir::Condition{assumed.kind, assumed.left.substitute(symbols), assumed.right.substitute(symbols),
                           assumed.source};
    };
    StandIn result{mapped(assumptions, checked)};
    if (!general.empty()) {
      result.general = named_apart({ir::Descriptor::decoded(general), fusion.fusion()->names}, kGeneralDetail);
      if (result.general->signature().dimensions.size() != dimensions) refuse("a stand-in has other dimensions");
    }
    return std::make_shared<const StandIn>(std::move(result));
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
      classifier_(this->fusion()->descriptor),
      appends_(plan::find_appends(this->fusion()->descriptor)) {}

Definition::Definition(SharedTemplate kernel)
    : body_(std::move(kernel)),
      id_(id_of_kernel(own_kernel()->description)),
      signature_(own_kernel()->signature()),
      exact_dimensions_(own_kernel()->constrained_dimensions()) {}

std::string Definition::encoded() const {
  if (fusion() != nullptr) {
    const Stored stored{fusion()->descriptor.encoded(), fusion()->names, {}};
    const StandIn own = stand_in ? *stand_in : StandIn{};
    const std::string general = own.general ? own.general->fusion()->descriptor.encoded() : std::string();
    if (weight_count > 0) return encode(kStoredWithWeightsTag, stored, own.assumptions, general, weight_count);
    return own.assumptions.empty() ? encode(kStoredTag, stored)
                                   : encode(kStoredWithStandInTag, stored, own.assumptions, general);
  }
  const OwnKernel& kernel = own_kernel()->description;
  if (kernel.has_additions() || kernel.has_remainder()) {
    return encode(kStoredWithAdditionsTag, Stored{"", {}, kernel}, kernel.thresholds,
                  OwnKernel::Additions<const OwnKernel>{kernel}, OwnKernel::Remainder<const OwnKernel>{kernel});
  }
  return kernel.thresholds.empty() ? encode(kStoredTag, Stored{"", {}, kernel})
                                   : encode(kStoredWithThresholdsTag, Stored{"", {}, kernel}, kernel.thresholds);
}

Definition Definition::decoded(std::string_view bytes, SharedTemplate (*parse)(OwnKernel)) {
  Stored stored = Stored::decoded(bytes);
  if (stored.kernel) return Definition(parse(std::move(*stored.kernel)));
  Definition fusion(stored.fusion());
  fusion.stand_in = stored.stand_in(fusion);
  if (stored.weight_count > fusion.signature().inputs.size()) refuse("a model has more weights than inputs");
  fusion.weight_count = stored.weight_count;
  return fusion;
}

Hash Definition::id_of(std::string_view bytes) {
  const Stored stored = Stored::decoded(bytes);
  return stored.kernel ? id_of_kernel(*stored.kernel) : Definition(stored.fusion()).id();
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
