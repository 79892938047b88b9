#pragma once

#include "ir/descriptor.hpp"
#include "plan/index.hpp"

namespace fusion_cache::plan {

/// The loops of one kernel.
struct Domain {
  enum class Kind : std::uint8_t {
    Map,      ///< `rows` independent elements
    Reduce,   ///< `rows` results, each over `columns` elements
    Product,  ///< `batches` products of a `rows` x `depth` and a `depth` x `columns` matrix
  };
  Kind kind = Kind::Map;
  ir::Size batches = 1;
  ir::Size rows = 1;
  ir::Size columns = 1;
  ir::Size depth = 1;

  static Domain of(const ir::Descriptor& kernel);
};

/// One scalar of a kernel, as a function of the loop variables.
struct Value {
  enum class Kind : std::uint8_t {
    Load,      ///< element `index` of tensor `argument`
    Scalar,    ///< run-time scalar `argument`
    Constant,  ///< `constant`
    Size,      ///< `size`
    Position,  ///< `index` itself
    Inside,    ///< whether `index` is in [0, size)
    Clamp,     ///< the operand as `take` reads it on an axis of `size` elements
    Apply,     ///< the elementwise `op`
    Reduce,    ///< `op` of the operand over all columns
    Product,   ///< the sum over the depth of the two operands' product
  };
  Kind kind;
  DType type;
  ir::Op op = {};
  std::vector<ValueId> operands = {};  ///< with an index: the values that it looks up
  std::size_t argument = 0;
  ir::Number constant = {};
  Index index = {};
  ir::Size size = {};
  Variables variables = 0;
};

struct Store {
  std::size_t tensor;
  ValueId value;
  Index address;
  bool per_row;  ///< in a reduction: once for each row, not for each column
};

/// A kernel with its views resolved into addresses. Tensors are numbered inputs first, then outputs.
struct Nest {
  Domain domain;
  std::vector<DType> tensors;
  std::size_t input_count = 0;
  std::vector<DType> scalars;
  std::vector<Value> values;  ///< operands come before their users
  std::vector<Store> stores;

  [[nodiscard]] std::vector<ValueId> all(Value::Kind kind) const;
  /// `roots` and all that they depend on, in order. The walk does not go below a value that `is_given`.
  [[nodiscard]] std::vector<ValueId> needed_for(const std::vector<ValueId>& roots,
                                                const std::function<bool(ValueId)>& is_given = {}) const;
  /// Whether the output may be the very same view as the input.
  [[nodiscard]] bool allows_in_place(std::size_t input, std::size_t output) const;
};

/// The loops and values of a simplified descriptor; nothing where it takes more than one kernel.
///
/// Unless the tensors are `dense`, their strides are further symbols after the descriptor's own, tensor by tensor.
/// A map's `element` is its position among all elements, which by default is the row variable.
std::optional<Nest> lower(const ir::Descriptor& kernel, bool dense, const std::optional<Index>& element = {});

}  // namespace fusion_cache::plan
