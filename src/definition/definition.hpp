#pragma once

#include <memory>

#include "definition/array.hpp"
#include "definition/own_kernel.hpp"
#include "definition/warm_line.hpp"
#include "fusion_cache/kernel.hpp"
#include "ir/composer.hpp"
#include "plan/appends.hpp"

namespace fusion_cache::definition {

using SharedTemplate = std::shared_ptr<const KernelTemplate>;

class Definition;
struct StandIn;
using SharedDefinition = std::shared_ptr<const Definition>;

/// A definition, with a size for each of its dimensions.
struct Sized {
  SharedDefinition definition;
  std::vector<std::int64_t> sizes;
};

/// What a T1 file allows a search. The first limit that is reached ends it.
struct Budget {
  std::optional<double> seconds;
  std::optional<double> trials;
  std::optional<double> share_of_space;
};

/// Anything that can be launched: a fusion or a hand-written kernel.
class Definition {
 public:
  explicit Definition(ir::NamedDescriptor fusion);
  explicit Definition(SharedTemplate kernel);

  [[nodiscard]] std::string encoded() const;
  static Definition decoded(std::string_view bytes, SharedTemplate (*parse)(OwnKernel));
  /// The ID of an encoded one. Refuses bytes that do not decode.
  static Hash id_of(std::string_view bytes);

  [[nodiscard]] const Hash& id() const { return id_; }
  [[nodiscard]] const ir::Signature& signature() const { return signature_; }
  /// What its author calls it. The signature has the name that it is stored under, which differs for a stand-in.
  [[nodiscard]] const std::string& title() const { return stands_in_for.empty() ? signature_.name : stands_in_for; }
  /// One of these two is null.
  [[nodiscard]] const ir::NamedDescriptor* fusion() const { return std::get_if<ir::NamedDescriptor>(&body_); }
  [[nodiscard]] const KernelTemplate* own_kernel() const {
    return fusion() != nullptr ? nullptr : std::get<SharedTemplate>(body_).get();
  }

  /// Reuses the memory of `variant`.
  void classify(std::span<const std::int64_t> sizes, bool dense, plan::Variant& variant) const;
  [[nodiscard]] plan::Variant classify(std::span<const std::int64_t> sizes, bool dense) const;
  [[nodiscard]] const plan::Classifier& classifier() const { return classifier_; }
  [[nodiscard]] const std::vector<plan::Append>& appends() const { return appends_; }
  [[nodiscard]] bool is_tuned_for_each_size(std::size_t dimension) const {
    return dimension < exact_dimensions_.size() && exact_dimensions_[dimension];
  }

  std::shared_ptr<const StandIn> stand_in;  ///< null where the descriptor is right at every size
  std::uint32_t weight_count = 0;           ///< of a model: its last inputs, which plans may prepare once

  // These are not stored.
  std::vector<WarmLine> warm_lines;
  KernelBuilder::Reference reference;
  KernelBuilder::Data data;
  Budget budget;
  std::vector<std::string> remarks;  ///< on what its file says that has no effect, or means something else to others
  mutable std::map<std::string, Array> weights;  ///< the values of those inputs, until a device takes them
  std::function<std::map<std::string, Array>()> read_weights;  ///< reads them from the model's files again
  std::vector<std::string> defaulted_inputs;                   ///< those of a model that have weights as their defaults
  std::vector<std::string> fixed_dimensions;                   ///< those that a model names, and that are compiled in
  std::string stands_in_for;                                   ///< a fusion's name, if this is its stand-in
  /// For a model with its sizes compiled in: what a program that gives no sizes at import launches there instead.
  std::optional<Sized> with_names;

 private:
  std::variant<ir::NamedDescriptor, SharedTemplate> body_;
  Hash id_;
  ir::Signature signature_;
  plan::Classifier classifier_;
  std::vector<plan::Append> appends_;
  std::vector<bool> exact_dimensions_;
};

}  // namespace fusion_cache::definition
