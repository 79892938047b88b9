// Comparing results on the host. Each is the bytes of a tensor in row-major order.

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "verify/test_case.hpp"

namespace fusion_cache::verify {

/// Nothing where the element is right; else what is wrong with it.
std::optional<std::string> compare_element(const TestCase::Tensor& output, std::int64_t index, const char* actual,
                                           const reference::Estimate& right);

/// Compares all elements with the output's `expected` ones.
std::optional<std::string> compare_with_expected(const TestCase::Tensor& output, std::string_view actual,
                                                 double tolerance);

/// The indices at which two results differ most, the worst first.
std::vector<std::int64_t> greatest_differences(DType type, std::string_view a, std::string_view b, std::size_t most);

/// The evidence in the output's expected elements that differ from the repeated `before`; nothing where none does.
std::optional<double> evidence_of_change(const TestCase::Tensor& output, std::string_view before);

}  // namespace fusion_cache::verify
