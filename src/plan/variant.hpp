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

  auto operator<=>(const Range&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.low, self.high, self.multiple); }
};

/// A size bucket and a layout class: all that a plan or a kernel may assume about its arguments.
struct Variant {
  std::vector<Range> dimensions;
  /// Every tensor is contiguous and starts at a multiple of 16 bytes. Otherwise strides and offsets are arbitrary.
  bool dense = true;

  /// Bounds of a size over the bucket. They are safe, and not always tight.
  [[nodiscard]] std::int64_t least(const ir::Size& size) const;
  [[nodiscard]] std::int64_t greatest(const ir::Size& size) const;
  /// A power of two, at most 1024, that is certain to divide the size. Symbols past the dimensions may be anything.
  [[nodiscard]] std::int64_t alignment(const ir::Size& size) const;

  /// The same bucket, without assuming that any size divides.
  [[nodiscard]] Variant ragged() const;
  /// The same bucket, without assuming anything.
  [[nodiscard]] Variant general() const;
  /// "T=513..1024 by 4, dense".
  [[nodiscard]] std::string describe(std::span<const std::string> names = {}) const;

  auto operator<=>(const Variant&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.dimensions, self.dense); }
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

 private:
  std::vector<std::int64_t> useful_multiples_;  // for each dimension; 1 where divisibility aligns no row
  ir::Shape may_vanish_;                        // extents that can be 0 inside a bucket
};

}  // namespace fusion_cache::plan
