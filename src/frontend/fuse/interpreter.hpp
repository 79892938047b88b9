#pragma once

#include "frontend/fuse/functions.hpp"
#include "frontend/fuse/syntax.hpp"

namespace fusion_cache::frontend {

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
  using Scope = std::map<std::string, FuseValue>;

  Interpreter(FuseProgram& program, const std::string& fusion_name,
              ir::Composer::Views views = ir::Composer::Views::Plain);

  /// `assumed` is as in `Composer::finish`.
  ir::NamedDescriptor compose(const Function& function, std::vector<ir::Condition>* assumed = nullptr);
  /// The value of a constant integer expression at the top of the file.
  std::int64_t integer(const Expression& expression, std::string_view what);
  /// A list of sizes, or just one, in terms of these dimensions.
  ir::Shape sizes(const Expression& expression, const std::vector<std::string>& dimensions, std::string_view what);

 private:
  FuseValue declare(const Parameter& parameter);
  void declare_dimensions(const Expression& size);
  FuseValue run(const Function& function, Scope scope);
  void assign(const Expression& target, const FuseValue& value, Scope& scope);
  FuseValue evaluate(const Expression& expression, const Scope& scope);
  FuseValue evaluate_here(const Expression& expression, const Scope& scope);
  FuseValue look_up(const std::string& name, const Scope& scope);
  FuseValue apply_operator(const Expression& symbol, const std::vector<FuseValue>& operands);
  FuseValue subscript(const Expression& expression, const Scope& scope);
  FuseValue call(const Expression& expression, const Scope& scope);

  FuseProgram& program_;
  ir::Composer composer_;
  Scope globals_;
  int depth_ = 0;
};

}  // namespace fusion_cache::frontend
