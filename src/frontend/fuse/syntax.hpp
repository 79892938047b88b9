#pragma once

#include <map>
#include <set>

#include "frontend/python/expression.hpp"

namespace fusion_cache::frontend {

struct Statement {
  enum class Kind : std::uint8_t {
    Assign,  ///< `target = value`, where the target is a name or a list of targets
    For,     ///< `for target in value:` and the body
    If,      ///< `if value:`, the body, and what follows `else`
    Assert,  ///< `assert value, target`
    Return,  ///< `return value`
  };

  Kind kind;
  Span span;
  Expression target = {};
  Expression value = {};
  std::vector<Statement> body = {};
  std::vector<Statement> otherwise = {};
};

struct Parameter {
  std::string name;  ///< with its `*`, if it takes the rest
  Span span;
  std::optional<Expression> type = {};
  std::optional<Expression> default_value = {};
};

struct Function {
  std::string name;
  Span span;
  std::vector<Parameter> parameters = {};
  std::optional<Expression> result_type = {};
  std::vector<Statement> body = {};
  bool is_helper = false;
  std::set<std::string> prefixes = {};  ///< the names that a dot follows
};

struct Import {
  std::string path;  ///< such as "numpy" or "math.sqrt"
  Span span;
};

struct Module {
  std::vector<Statement> constants;
  std::vector<Function> functions;
  std::vector<Expression> warm_calls;
  std::map<std::string, Import> imports;  ///< by the names that they define
  std::vector<Import> star_imports;
  std::set<std::string> prefixes;
};

/// The statements of a `.fuse` file.
Module parse_module(const SourceText& source);

}  // namespace fusion_cache::frontend
