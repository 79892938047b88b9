#pragma once

#include "frontend/python/expression.hpp"

namespace fusion_cache::frontend {

/// `target = value`, where the target is a name or a list of targets.
struct Assignment {
  Expression target;
  Expression value;
};

struct Parameter {
  std::string name;
  Span span;
  std::optional<Expression> type = {};
  std::optional<Expression> default_value = {};
};

struct Function {
  std::string name;
  Span span;
  std::vector<Parameter> parameters = {};
  std::vector<Assignment> body = {};
  Expression result = {};

  [[nodiscard]] bool is_helper() const { return !parameters.empty() && !parameters.front().type; }
};

struct Module {
  std::vector<Assignment> constants;
  std::vector<Function> functions;
  std::vector<Expression> warm_calls;
};

/// The statements of a `.fuse` file.
Module parse_module(const SourceText& source);

}  // namespace fusion_cache::frontend
