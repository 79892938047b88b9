#pragma once

#include <doctest/doctest.h>

#include <set>

#include "definition/definition.hpp"
#include "fusion_cache/fusion_cache.hpp"
#include "opencl/queue.hpp"
#include "plan/weights.hpp"

namespace fusion_cache::test {

using Sizes = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

/// The selected device, with one context for all tests.
const opencl::Queue& queue();
/// In memory, shared by the tests that only want results.
Cache& cache();

/// The device as it is, and as the other kind. Only a real GPU gets inline PTX.
std::vector<program::Target> targets();

Fusion fusion_of(const std::string& text);
definition::SharedDefinition definition_of(const std::string& text);

std::string bytes_of(DType type, const Numbers& values);
Numbers numbers_of(DType type, const std::string& bytes);

struct Input {
  Sizes shape;
  Numbers values;  ///< repeated to fill the shape
};

/// Each output of the fusion on the device.
std::vector<Numbers> compute(const Fusion& fusion, const std::vector<Input>& inputs, Cache& through = cache(),
                             const std::vector<Scalar>& scalars = {});
std::vector<Numbers> compute(const std::string& text, const std::vector<Input>& inputs);

/// Whether the two are the same bit for bit, apart from which NaN they hold.
bool identical(const Numbers& a, const Numbers& b);

/// In the mixed layout, the tensors are pitched, dense and strided by turns.
enum class Layout { Dense, Strided, Pitched, Mixed };

plan::Variant variant_of(const definition::Definition& definition, const Sizes& sizes, Layout layout);

/// Says so where it is true.
bool skips(bool condition, const char* reason);

/// Launches the fusion on these bytes, or on seeded random ones, and compares every element with the reference. In the
/// strided layout, tensors have offsets, gaps and reversed axes. Memory around the outputs must stay untouched.
void check_against_reference(const Fusion& fusion, const Sizes& sizes, Layout layout = Layout::Dense,
                             std::vector<std::string> arguments = {}, Cache& through = cache());

/// Checks `count` random legal configurations of each of the fusion's kernels, from each family. On a CPU, that
/// includes the families for GPUs. Gives the families that it met.
std::set<std::string> check_random_configurations(const Fusion& fusion, const Sizes& sizes, std::size_t count,
                                                  Layout layout = Layout::Dense);
/// The same for kernels that serve a whole variant, which holds these sizes.
std::set<std::string> check_random_configurations(const Fusion& fusion, const plan::Variant& variant,
                                                  const Sizes& sizes, std::size_t count,
                                                  const plan::Weights& weights = {},
                                                  const program::Target& planned_for = queue().device().target);

/// The sizes from 1 to eight times these, or just these where they are planned apart.
plan::Variant region_around(const definition::Definition& definition, const Sizes& sizes);

#define CHECK_REFUSED(expression, fragment) \
  CHECK_THROWS_WITH_AS(static_cast<void>(expression), doctest::Contains(fragment), fusion_cache::Error)

}  // namespace fusion_cache::test
