#pragma once

#include <memory>
#include <mutex>

#include "fusion_cache/cache.hpp"
#include "ir/composer.hpp"

namespace fusion_cache::stream {

class Recorder;
struct Storage;

/// What a `Tensor` refers to. While its operation is pending, it has no storage.
struct Cell : std::enable_shared_from_this<Cell> {
  Cell(std::shared_ptr<Recorder> owner, DType element, const Extents& extents)
      : stream(std::move(owner)), type(element), shape(extents) {}
  [[nodiscard]] std::int64_t bytes() const;

  const std::shared_ptr<Recorder> stream;
  const DType type;
  const Extents shape;
  // The stream's lock guards these two.
  std::shared_ptr<Storage> storage;
  std::size_t position = 0;  ///< among the pending operations
};

using SharedCell = std::shared_ptr<Cell>;

/// A tensor, or else a number. One without a type takes that of the operand that it meets.
struct Operand {
  Cell* cell = nullptr;
  Scalar number = {};
  DType type = {};
};

/// Writes an operation as the builder would.
using Compose = std::function<ir::Operand(ir::Composer&, const std::vector<ir::Operand>&)>;

/// One operation on operands of known types and shapes, checked once and remembered.
class Step : public std::enable_shared_from_this<Step> {
 public:
  /// Refuses operands that do not fit the operation.
  Step(std::span<const Operand> given, const Compose& compose, std::int64_t number);

  /// Whether the number is compiled in. Only a square's exponent is, since `pow` is slow and less exact.
  static bool is_constant(ir::Op op, std::size_t which, const Operand& operand) {
    return op == ir::Op::Power && which == 1 && operand.cell == nullptr &&
           ir::number_from(operand.number, DType::F64)->real() == 2;
  }

  /// What flows back to one operand: a descriptor whose parameters are the operands, the result and the gradient there.
  /// Null where that is always zero.
  const ir::Descriptor* pull_back(std::size_t which) const;

  std::int64_t serial;
  ir::Node node;                   ///< a `Tensor` where the result is the first operand itself
  std::vector<ir::Node> operands;  ///< each a `Tensor`, a `Scalar` or a `Constant`
  Extents shape;

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::size_t, std::optional<ir::Descriptor>> pull_backs_;
};

}  // namespace fusion_cache::stream
