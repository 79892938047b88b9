#pragma once

#include "ir/descriptor.hpp"
#include "plan/index.hpp"
#include "plan/variant.hpp"

namespace fusion_cache::plan {

/// Heads with few queries are gathered into up to this many rows.
inline constexpr std::int64_t kMostGatheredRows = 64;

/// Thinner products are sums: they are bound by memory, and tiles would be mostly padding.
inline constexpr std::int64_t kFewRows = 2;
inline constexpr std::int64_t kFewColumns = 4;
/// The quantised weights that a work-item unpacks at once.
inline constexpr std::int64_t kUnpackedRun = 32;

/// The loops of one kernel.
struct Domain {
  enum class Kind : std::uint8_t {
    Map,        ///< `rows` independent elements
    Reduce,     ///< `rows` results, each over `columns` elements
    Sort,       ///< `rows` lines of `columns` elements, each put in order
    Product,    ///< `batches` products of a `rows` x `depth` and a `depth` x `columns` matrix
    Attention,  ///< `batches` times, `rows` queries meet `keys` keys of `depth` elements, whose values have `columns`
  };
  Kind kind = Kind::Map;
  ir::Size batches = 1;
  ir::Size rows = 1;
  ir::Size columns = 1;
  ir::Size depth = 1;
  ir::Size keys = 1;

  static Domain of(const ir::Descriptor& kernel);
};

/// A sort, with the attributes of a reduction over its axis.
ir::Node lines_of(ir::Node sort);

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
    Sort,      ///< the column whose operand has this column's rank in its row; `constant` is 1 to descend
    Product,   ///< the sum over the depth of the two operands' product
    Attend,    ///< the sum over the keys of the second operand, weighted by the softmax of the first;
               ///< `constant` is its `ir::Weighing`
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
  bool is_folded = false;    ///< a part of a short reduction that is written out term by term
  bool joins_terms = false;  ///< one of its steps

  /// Whether a family computes it in loops of its own.
  [[nodiscard]] bool is_result() const {
    return kind == Kind::Reduce || kind == Kind::Sort || kind == Kind::Product || kind == Kind::Attend;
  }
};

struct Store {
  std::size_t tensor;
  ValueId value;
  Index address;
  bool per_row;  ///< in a reduction: once for each row, not for each column
};

/// Products whose results meet in an epilogue. All the sections of a kernel share the left factor, and their columns
/// lie side by side in the domain.
struct Section {
  ir::Size columns;
  std::vector<ValueId> products = {};
  std::vector<Store> stores = {};
};

/// A kernel with its views resolved into addresses. Tensors are numbered inputs first, then outputs.
struct Nest {
  Domain domain;
  std::vector<DType> tensors;
  std::size_t input_count = 0;
  std::vector<DType> scalars;
  std::vector<Value> values;  ///< operands come before their users
  std::vector<Store> stores;
  std::vector<Section> sections;  ///< of a product

  [[nodiscard]] std::vector<ValueId> all(Value::Kind kind) const;
  /// `roots` and all that they depend on, in order. The walk does not go below a value that `is_given`.
  [[nodiscard]] std::vector<ValueId> needed_for(const std::vector<ValueId>& roots,
                                                const std::function<bool(ValueId)>& is_given = {}) const;
  /// Whether a factor's memory runs along the variable that it is summed over, and not along `outer`. Nothing where
  /// it reads no tensor that has both.
  [[nodiscard]] std::optional<bool> runs_along(ValueId factor, Variable inner, Variable outer) const;
  /// Whether the output may be the very same view as the input.
  [[nodiscard]] bool allows_in_place(std::size_t input, std::size_t output) const;
};

/// The loops and values of a simplified descriptor; nothing where it takes more than one kernel.
///
/// Only the variant's layouts count. A map's `element` is its position among all elements, which by default is the row
/// variable.
std::optional<Nest> lower(const ir::Descriptor& kernel, const Variant& variant = {},
                          const std::optional<Index>& element = {});

}  // namespace fusion_cache::plan
