#pragma once

#include "codegen/emit/kernel_writer.hpp"

namespace fusion_cache::codegen {

/// The running state of one reduction: a few fields, and how to add an element or another state to them.
class Accumulator {
 public:
  /// The last three are sums that would otherwise have to wait for a pass of their own.
  enum class Form : std::uint8_t {
    Plain,
    BoundedMean,   ///< the sum, the least and the greatest
    Rest,          ///< `ExpRest`: the sum of exp(x) where x is not 0, and how often it is
    Exponentials,  ///< of exp(x - peak(x)), rescaled whenever the peak rises
    RescaledRest,  ///< the same without the peak's own term: `ExpRest` of x - peak(x)
    Deviations,    ///< of (x - mean(x))^2, by Welford's method
  };

  /// An expression for each field.
  using State = std::vector<std::string>;

  /// A `streaming` accumulator takes a one-pass form where there is one.
  Accumulator(const KernelSpec& spec, plan::ValueId reduction, bool streaming);

  [[nodiscard]] plan::ValueId reduction() const { return reduction_; }
  /// The value that it absorbs.
  [[nodiscard]] plan::ValueId input() const { return input_; }
  [[nodiscard]] const std::vector<DType>& fields() const { return fields_; }
  [[nodiscard]] bool needs_position() const { return op_ == ir::Op::ArgMin || op_ == ir::Op::ArgMax; }

  [[nodiscard]] State empty(std::int64_t width) const;
  /// `position` rises from one call to the next.
  State absorb(KernelWriter& kernel, std::int64_t width, const State& state, const std::string& x,
               const std::string& position) const;
  /// For a vector whose lanes have been absorbed before, except where `is_new`. Choosing among the terms keeps that
  /// choice out of the chain from one step to the next. Nothing where only the states can be chosen among.
  std::optional<State> absorb_overlapping(KernelWriter& kernel, std::int64_t width, const State& state,
                                          const std::string& x, const std::string& is_new) const;
  State merge(KernelWriter& kernel, std::int64_t width, const State& a, const State& b) const;
  std::string result(KernelWriter& kernel, std::int64_t width, const State& state) const;

 private:
  State combine(KernelWriter& kernel, const Vector& type, const std::string& a, const std::string& b) const;
  State keep_better(KernelWriter& kernel, const Vector& type, const State& a, const State& b, bool may_tie) const;

  plan::ValueId reduction_;
  plan::ValueId input_;
  ir::Op op_;
  Form form_ = Form::Plain;
  std::vector<DType> fields_;
};

}  // namespace fusion_cache::codegen
