#pragma once

#include "definition/own_kernel.hpp"
#include "plan/variant.hpp"
#include "reference/evaluator.hpp"
#include "verify/placement.hpp"

namespace fusion_cache::verify {

/// Data for one kernel at one set of sizes, with the answers that a right program gives.
struct TestCase {
  /// Right answers for consecutive elements.
  struct Sample {
    std::int64_t first = 0;
    std::vector<reference::Estimate> values;

    static void fields(auto& self, auto& archive) { archive(self.first, self.values); }
  };

  /// An element that differs from the pattern.
  struct Spike {
    std::int64_t index = 0;
    ir::Number value;

    static void fields(auto& self, auto& archive) { archive(self.index, self.value); }
  };

  struct Tensor {
    std::string name;
    DType type{};
    Placement place = {};
    bool is_output = false;
    std::string pattern = {};        ///< repeated through the whole buffer; an output without one is poisoned
    std::vector<Spike> spikes = {};  ///< in the order of their indices
    std::vector<Sample> samples = {};
    std::string expected = {};  ///< repeated, and compared within the threshold, or else the tolerance
    std::optional<definition::Threshold> threshold = {};
    std::optional<program::ImageFormat> image = {};  ///< the kernel gets it as one
    std::vector<definition::Member> members = {};    ///< of the struct that its last axis is
    bool is_compared = true;

    /// What an input holds at a row-major index.
    [[nodiscard]] ir::Number at(std::int64_t index) const;
    /// From the start of its buffer to its last element.
    [[nodiscard]] std::int64_t bytes() const { return place.end * ir::bytes_of(type); }

    static void fields(auto& self, auto& archive) {
      archive(self.name, self.type, self.place, self.is_output, self.pattern, self.spikes, self.samples, self.expected,
              self.threshold, self.image, self.members, self.is_compared);
    }
  };

  std::vector<std::int64_t> sizes;
  std::vector<Tensor> tensors = {};
  std::vector<ir::Number> scalars = {};
  /// A generated kernel's, encoded. Such a kernel writes every element of its outputs, and nothing else.
  std::string descriptor = {};
  /// Its outputs are expected of those tensors that have no other answer.
  std::optional<program::Program> baseline = {};
  double tolerance = 0;

  /// Tensors of the signature's shapes, without contents. Where the variant has a layout for each tensor, `layout` is
  /// that of the strided ones.
  static TestCase shaped(const ir::Signature& signature, std::span<const std::int64_t> sizes,
                         Layout layout = Layout::Plain, const plan::Variant& variant = {});

  /// The sizes, then the strides of each tensor.
  [[nodiscard]] std::vector<std::int64_t> symbols() const;
  [[nodiscard]] std::int64_t bytes() const;
  /// Computes the kernel on this data. Both must outlive it.
  [[nodiscard]] reference::Evaluator evaluator(const ir::Descriptor& kernel) const;

  static void fields(auto& self, auto& archive) {
    archive(self.sizes, self.tensors, self.scalars, self.descriptor, self.baseline, self.tolerance);
  }
};

}  // namespace fusion_cache::verify
