#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/number.hpp"

namespace fusion_cache::ir {

/// The numbers are stored, are part of every fusion ID, and never change. An elementwise operation that no code refers
/// to needs no name here: its row in the table gives its number.
enum class Op : std::uint16_t {
  Tensor = 1,
  Scalar = 2,
  Constant = 3,
  SizeValue = 4,
  Arange = 5,

  Slice = 20,
  Transpose = 21,
  Reshape = 22,
  BroadcastTo = 23,
  Concat = 24,
  Take = 25,
  TakeAlong = 26,
  Unfold = 27,
  Stored = 28,  ///< The planner's: its operand, which is written to memory in this very shape.

  Sum = 40,
  Prod = 41,
  Mean = 42,
  Var = 43,
  Min = 44,
  Max = 45,
  Any = 46,
  All = 47,
  ArgMin = 48,
  ArgMax = 49,
  LogSumExp = 50,
  Peak = 51,         ///< The planner's: the greatest value, NaN aside, clamped to the finite range.
  ExpRest = 52,      ///< The planner's: sum(exp(x)) - 1, where the 1 cancels the term of an x of 0 exactly.
  BoundedMean = 53,  ///< The planner's: a mean that rounding never takes beyond the least or the greatest value.
  Fold = 54,         ///< The planner's: a reduction of a short last axis, which is written out wherever it is used.

  Softmax = 60,
  LogSoftmax = 61,
  LayerNorm = 62,
  RmsNorm = 63,

  CumSum = 70,
  CumProd = 71,
  LogCumSumExp = 72,
  ArgSort = 73,
  Scatter = 74,

  MatMul = 80,
  Product = 81,  ///< The planner's: `MatMul` whose result is in the arithmetic type.
  Scores = 82,   ///< The planner's: the `Product` of an attention's queries and keys, which is never stored.
  Attend = 83,   ///< The planner's: the `Product` of the softmax of its first operand, and its second.
  Conv = 84,

  Cast = 100,
  Where = 101,
  Add = 102,
  Subtract = 103,
  Multiply = 104,
  Divide = 105,
  FloorDivide = 106,
  Remainder = 107,
  Power = 108,
  Negative = 109,
  Sqrt = 110,
  Rsqrt = 111,
  Exp = 112,
  Log = 113,
  Gelu = 161,
};

/// How an `Attend` weighs its scores. The numbers are stored and never change.
enum class Weighing : std::uint8_t {
  Unshifted = 0,  ///< the fusion subtracts no peak before `exp`
  Shifted = 1,
  Guarded = 2,  ///< shifted, and a row whose scores are all `-inf` gives 0
};

enum class Category : std::uint8_t {
  Source,
  View,
  Reduction,
  Fold,
  RowFunction,
  AlongAxis,  ///< each line along one axis gives a line of the same length
  Product,
  Convolution,
  Elementwise,
};

/// The element types that an operation takes, as a bit set.
enum Accepts : std::uint8_t {
  kFloats = 1,
  kIntegers = 2,
  kBools = 4,
  kNumbers = kFloats | kIntegers,
  kBits = kIntegers | kBools,
  kAnyType = kNumbers | kBools,
};

/// An elementwise operation on one class of types, as the host computes it.
template <class T>
struct Meaning {
  T (*compute)(T, T, T) = nullptr;
};

/// One row of the table that the parser, printer, type rules, reference, generator and tests all read.
struct Operation {
  Op op;
  std::string_view name;  ///< its function in the language, or its operator
  Category category;
  int arity;  ///< -1 for any number of operands
  Accepts accepts;
  Meaning<double> on_floats = {};
  Meaning<Wide> on_integers = {};
  int cost = 1;  ///< rough instructions for one element
  bool gives_bool = false;
  bool internal = false;  ///< made only by the planner

  [[nodiscard]] bool takes(DType type) const {
    return (accepts & (is_float(type) ? kFloats : type == DType::Bool ? kBools : kIntegers)) != 0;
  }
  [[nodiscard]] bool is_operator() const { return name.front() < 'a' || name.front() > 'z'; }
};

std::span<const Operation> operations();
/// Refuses a number that is not in the table.
const Operation& operation(Op op);
/// The operation with this name or operator, or null. `arity` tells unary from binary minus.
const Operation* find_operation(std::string_view name, std::optional<int> arity = {});

/// The numbers from `Cast` up are kept for these.
inline bool is_elementwise(Op op) { return op >= Op::Cast; }
inline bool is_reduction(Op op) { return operation(op).category == Category::Reduction; }

/// An elementwise operation other than `Cast` and `Where` on operands of `type`. A float result is not rounded.
Number compute(const Operation& row, DType type, Number a, Number b = {}, Number c = {});

}  // namespace fusion_cache::ir
