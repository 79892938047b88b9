#pragma once

#include "formats/fuse_functions.hpp"
#include "formats/fuse_syntax.hpp"

namespace fusion_cache::formats {

/// What all the interpreters of one file share.
struct FuseProgram {
  const SourceText& source;
  Module module;
  std::map<std::string, const Function*> functions = {};
  std::size_t steps = 0;  ///< bounds the work that helpers calling helpers can cause
};

/// Evaluates the expressions of a `.fuse` file into one composer. Helpers are inlined as they are called.
class Interpreter {
 public:
  using Scope = std::map<std::string, Value>;

  Interpreter(FuseProgram& program, const std::string& fusion_name);

  ir::NamedDescriptor compose(const Function& function);
  /// The value of a constant integer expression at the top of the file.
  std::int64_t integer(const Expression& expression, std::string_view what);
  /// The same for a list of them, or just one.
  std::vector<std::int64_t> integers(const Expression& expression, std::string_view what);

 private:
  Value declare(const Parameter& parameter);
  void declare_dimensions(const Expression& size);
  Value run(const Function& function, Scope scope);
  void assign(const Expression& target, const Value& value, Scope& scope);
  Value evaluate(const Expression& expression, const Scope& scope);
  Value evaluate_here(const Expression& expression, const Scope& scope);
  Value look_up(const std::string& name, const Scope& scope);
  Value apply_operator(const Expression& symbol, const std::vector<Value>& operands);
  Value subscript(const Expression& expression, const Scope& scope);
  Value call(const Expression& expression, const Scope& scope);

  FuseProgram& program_;
  ir::Composer composer_;
  Scope globals_;
  int depth_ = 0;
};

}  // namespace fusion_cache::formats
