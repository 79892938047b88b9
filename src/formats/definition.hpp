#pragma once

#include <memory>

#include "formats/fuse_file.hpp"
#include "formats/npy.hpp"
#include "formats/own_kernel.hpp"
#include "fusion_cache/kernel.hpp"
#include "plan/variant.hpp"

namespace fusion_cache::formats {

/// Anything that can be launched: a fusion or a hand-written kernel.
class Definition {
 public:
  explicit Definition(ir::NamedDescriptor fusion);
  explicit Definition(OwnKernel kernel);

  [[nodiscard]] std::string encoded() const;
  static Definition decoded(std::string_view bytes);

  [[nodiscard]] const Hash& id() const { return id_; }
  [[nodiscard]] const ir::Signature& signature() const { return signature_; }
  /// One of these two is null.
  [[nodiscard]] const ir::NamedDescriptor* fusion() const { return std::get_if<ir::NamedDescriptor>(&body_); }
  [[nodiscard]] const OwnKernel* own_kernel() const { return std::get_if<OwnKernel>(&body_); }
  /// The fusion in the `.fuse` language, or the kernel's source.
  [[nodiscard]] std::string text() const;

  /// Reuses the memory of `variant`.
  void classify(std::span<const std::int64_t> sizes, bool dense, plan::Variant& variant) const;
  [[nodiscard]] plan::Variant classify(std::span<const std::int64_t> sizes, bool dense) const;
  [[nodiscard]] const plan::Classifier& classifier() const { return classifier_; }
  [[nodiscard]] bool is_tuned_for_each_size(std::size_t dimension) const {
    return dimension < exact_dimensions_.size() && exact_dimensions_[dimension];
  }

  // These are not stored.
  std::vector<WarmLine> warm_lines;
  KernelBuilder::Reference reference;
  std::map<std::string, Array> weights;       ///< a model's values for its last inputs
  std::vector<std::string> fixed_dimensions;  ///< those that a model names, and that are compiled in

 private:
  std::variant<ir::NamedDescriptor, OwnKernel> body_;
  Hash id_;
  ir::Signature signature_;
  plan::Classifier classifier_;
  std::vector<bool> exact_dimensions_;
};

using SharedDefinition = std::shared_ptr<const Definition>;

/// The fusions of a `.fuse` file, or the kernel of a T1 `.json` file.
std::vector<SharedDefinition> read_definitions(const std::string& path);
std::vector<SharedDefinition> parse_definitions(std::string_view fuse_text, const std::string& file_name);

}  // namespace fusion_cache::formats
