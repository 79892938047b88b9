#pragma once

#include "support/workspace.hpp"

namespace fusion_cache::test {

/// A workspace with one hand-written kernel, `k.json`, which turns the floats `x` into the floats `y`.
struct T1Kernel : Workspace {
  static constexpr int kCount = 1024;
  /// Statements that take a while, unless the condition holds.
  static std::string slow_unless(std::string_view condition);

  /// `body` may use `i`, its work-item's index, and the parameter `P`, which takes `values`.
  void describe(const std::string& body, const std::vector<int>& values);
  /// The value of `P` after a warm, which must succeed.
  int winner(const std::string& flags = "", const Variables& variables = {});
  /// Runs it with every `x` set to this, and gives `y[0]`. It must succeed.
  double result(double x, const std::string& flags = "", const Variables& variables = {});

  /// Is merged into the file's `KernelSpecification`.
  nlohmann::json more = nlohmann::json::object();
  nlohmann::json input_fill = {{"FillType", "Random"}};
  Ended last{};
};

}  // namespace fusion_cache::test
