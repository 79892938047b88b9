#pragma once

#include "ir/signature.hpp"

namespace fusion_cache::plan {

/// Raise it when sizes map to ranges in another way. Stored plans are then made again.
inline constexpr std::uint32_t kBucketVersion = 1;

/// A variant knows whether this divides a size, or the wide one where elements are narrow.
inline constexpr std::int64_t kMultiple = 4;
inline constexpr std::int64_t kWideMultiple = 8;

/// The sizes from `low` to `high` that `multiple` divides.
struct Range {
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t multiple = 1;

  /// 0, 1 and 2 stand alone; then come 3 to 4, 5 to 8, and so on.
  static Range bucket_of(std::int64_t size);
  [[nodiscard]] bool is_exact() const { return low == high; }
  [[nodiscard]] bool holds(std::int64_t size) const { return size >= low && size <= high && size % multiple == 0; }
  [[nodiscard]] bool holds(const Range& other) const {
    return other.low >= low && other.high <= high && (other.is_exact() ? other.low : other.multiple) % multiple == 0;
  }

  auto operator<=>(const Range&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.low, self.high, self.multiple); }
};

/// Whether each size is in its range.
bool holds(std::span<const Range> ranges, std::span<const std::int64_t> sizes);

/// The alignment that a GPU's widest access needs.
inline constexpr std::int64_t kAlignedBytes = 16;

/// How a tensor lies in memory. A CPU's kernels never rely on where it starts. The numbers are stored and never change.
enum class Layout : std::uint8_t {
  Dense = 1,    ///< contiguous from an aligned start
  Pitched = 2,  ///< each row is so, as in a slice of a larger tensor
  Strided = 3,  ///< with any strides and offset
};

/// Ranges of sizes and each tensor's layout: all that a plan or a kernel may assume about its arguments.
struct Variant {
  std::vector<Range> dimensions;
  /// Every tensor is dense. Otherwise the strides of all of them are symbols, after the dimensions.
  bool dense = true;
  /// Inputs, then outputs. Empty where all are dense, or all are strided.
  std::vector<Layout> layouts = {};

  [[nodiscard]] Layout layout_of(std::size_t tensor) const {
    return dense ? Layout::Dense : tensor < layouts.size() ? layouts[tensor] : Layout::Strided;
  }
  /// Whether no tensor is known to be anything but strided.
  [[nodiscard]] bool is_general() const { return !dense && layouts.empty(); }
  /// Whether a range is wider than a bucket.
  [[nodiscard]] bool is_region() const;
  [[nodiscard]] bool holds(std::span<const std::int64_t> sizes) const { return plan::holds(dimensions, sizes); }
  /// Whether it has the other's layouts, and all its sizes.
  [[nodiscard]] bool holds(const Variant& other) const;
  void set_layouts(std::span<const Layout> of_tensors);

  /// Bounds of a size over the bucket. They are safe, and not always tight.
  [[nodiscard]] std::int64_t least(const ir::Size& size) const;
  [[nodiscard]] std::int64_t greatest(const ir::Size& size) const;
  /// A power of two, at most 1024, that is certain to divide the size. Symbols past the dimensions may be anything.
  [[nodiscard]] std::int64_t alignment(const ir::Size& size) const;

  /// The ranges of some of the dimensions, for dense tensors.
  [[nodiscard]] Variant restricted(const std::vector<std::uint32_t>& chosen) const;
  /// The same bucket, without assuming that any size divides.
  [[nodiscard]] Variant ragged() const;
  /// The same bucket, without assuming anything.
  [[nodiscard]] Variant general() const;
  /// "T=513..1024 by 4".
  [[nodiscard]] std::string describe_ranges(std::span<const std::string> names = {}) const;
  /// "T=513..1024 by 4, dense".
  [[nodiscard]] std::string describe(std::span<const std::string> names = {}) const;

  auto operator<=>(const Variant&) const = default;
  static void fields(auto& self, auto& archive) {
    // Stored keys are hashes of this, and the first two forms are the `bool` of format 1.
    enum class Form : std::uint8_t { Strided, Dense, Mixed };
    Form form = self.dense ? Form::Dense : self.layouts.empty() ? Form::Strided : Form::Mixed;
    archive(self.dimensions, form);
    if (form == Form::Mixed) archive(self.layouts);
    if constexpr (!std::is_const_v<std::remove_reference_t<decltype(self)>>) self.dense = form == Form::Dense;
  }
};

/// Maps the sizes of one fusion's launches to variants. It tells apart only what can change a kernel.
class Classifier {
 public:
  Classifier() = default;
  explicit Classifier(const ir::Descriptor& descriptor);

  /// Reuses the memory of `variant`.
  void classify(std::span<const std::int64_t> sizes, bool dense, Variant& variant) const;
  [[nodiscard]] Variant classify(std::span<const std::int64_t> sizes, bool dense) const;
  /// Kernels assume that no extent is 0, so sizes that leave one empty, as 5 does in `x[5:]`, are planned exactly.
  [[nodiscard]] bool is_emptied(std::span<const std::int64_t> sizes) const;
  [[nodiscard]] bool can_be_emptied() const { return !may_vanish_.empty(); }
  /// The divisor that aligns rows of this dimension; 1 where there are none.
  [[nodiscard]] std::int64_t useful_multiple(std::size_t dimension) const {
    return dimension < useful_multiples_.size() ? useful_multiples_[dimension] : 1;
  }

 private:
  std::vector<std::int64_t> useful_multiples_;  // for each dimension; 1 where divisibility aligns no row
  ir::Shape may_vanish_;                        // extents that can be 0 inside a bucket
};

}  // namespace fusion_cache::plan
