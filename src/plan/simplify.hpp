#pragma once

#include "ir/graph.hpp"
#include "plan/fusing.hpp"
#include "plan/variant.hpp"
#include "plan/weights.hpp"

namespace fusion_cache::plan {

/// A fusion in the few operations that kernels know, for one variant. It has the same parameters and results, and:
///  - convolutions, running totals and scatters are expanded (layers.hpp);
///  - dimensions that the variant fixes are constants, and no empty tensor is read;
///  - arithmetic on narrow floats is in f32, with a cast wherever the language rounds;
///  - softmax, mean and their kin are composed of plain reductions (rows.hpp), and `@` is a `Product` of matrices or a
///  sum;
///  - the formulas of idioms.hpp take forms that keep their digits;
///  - attention and short reductions take their fused forms, as far as `fusing` says;
///  - an append in parts is a `Concat` of its input and one `Stored` value;
///  - constants are folded. No other algebra is applied that could change a bit of a result.
ir::Graph::Finished simplify(const ir::Descriptor& fusion, const Variant& variant, const Fusing& fusing,
                             const Weights& weights = {});

}  // namespace fusion_cache::plan
