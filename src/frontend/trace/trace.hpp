// A fusion from the calls that a Python function makes on tracers, which replace its arguments.

#pragma once

#include "definition/definition.hpp"
#include "frontend/fuse/interpreter.hpp"
#include "ir/ties.hpp"

namespace fusion_cache::frontend {

/// An argument of a traced function.
struct TraceInput {
  DType type;
  bool is_tensor;
  bool is_weak = false;  ///< Python's own `int` or `float`
  std::span<const std::int64_t> shape = {};
  Scalar value = {};
};

/// What a branch on sizes found.
struct Guard {
  ir::Size difference;
  const ir::Operation* comparison;  ///< with 0
  bool outcome;
};

/// A finished trace. Its parameters are the arguments that are no constants, and then the captured arrays.
struct Traced {
  /// Whether the fusion is the function's for these arguments, which are of the example's kinds, types and ranks.
  /// `sizes` then has those of its dimensions.
  bool serves(std::span<const TraceInput> inputs, std::vector<std::int64_t>& sizes) const;

  definition::SharedDefinition definition;
  std::vector<std::int64_t> example_sizes;
  std::map<std::size_t, Scalar> constants;  ///< the arguments whose values are compiled in
  std::vector<Guard> guards;
};

/// Every size starts as a named dimension of its own, and every number as a scalar that is passed at launch. The calls
/// are kept. When one needs two sizes to be equal, or a constant, they are all made again with no more than that
/// given up, so the function itself runs once. An operand here is the number of a *slot*, which outlasts that.
class Trace {
 public:
  Trace(std::string name, std::vector<std::string> input_names, std::span<const TraceInput> example);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  static FuseValue input(std::size_t which) { return {ir::Operand{static_cast<ir::NodeId>(which)}}; }
  FuseValue number(const Scalar& value);
  /// A constant. Nothing where it is too large or irregular to spell out.
  std::optional<FuseValue> spelt(const definition::Array& array);
  /// A further parameter, of this very shape.
  FuseValue capture(DType type, const std::vector<std::int64_t>& shape);

  FuseValue apply_operator(const std::string& symbol, const std::vector<FuseValue>& operands);
  /// Without a module, the language's function of that name.
  FuseValue call(const std::string& module, const std::string& name, const Arguments& arguments);
  FuseValue call_method(const std::string& name, const Arguments& arguments);
  FuseValue attribute(const FuseValue& value, const std::string& name);
  FuseValue subscript(const FuseValue& whole, const FuseValue& index);
  FuseValue with_items(const FuseValue& whole, const FuseValue& index, const FuseValue& value);
  bool truth(const FuseValue& value);
  /// Compiles in the sizes and numbers that it is made of. Refuses a tensor.
  Scalar constant(const FuseValue& value);

  [[nodiscard]] bool is_python_number(ir::Operand slot) const;
  /// Of one that is a constant by now.
  [[nodiscard]] std::optional<Scalar> python_number(ir::Operand slot) const;

  Traced finish(const std::vector<FuseValue>& outputs);

 private:
  using Work = std::function<FuseValue(Interpreter&, const Arguments&)>;
  struct Step {
    Work work;
    Arguments arguments;
  };
  /// What has been given up.
  struct Choices {
    ir::Ties ties;
    std::set<std::size_t> constants;  ///< of the inputs
    bool has_wide_floats = false;
  };
  struct Input {
    TraceInput example;
    ir::Shape shape;
  };
  struct Run;

  void name_sizes(std::span<const TraceInput> example);
  FuseValue record(Work work, Arguments arguments = {});
  FuseValue play(Run& run, const Step& step) const;
  [[nodiscard]] std::unique_ptr<Run> start(const Choices& choices) const;
  /// Plays all steps, and ties the sizes that they need to be equal.
  [[nodiscard]] std::unique_ptr<Run> replayed(Choices choices) const;
  /// The same for a last step that has failed, with as few constants as it needs.
  [[nodiscard]] std::unique_ptr<Run> with_constants(const Arguments& arguments) const;
  [[nodiscard]] bool try_tying(const ir::Size& difference, ir::Ties& ties) const;
  void fix(std::uint32_t symbol, ir::Ties& ties) const;

  std::string name_;
  std::vector<std::string> input_names_;
  std::vector<Input> inputs_;
  std::vector<std::string> symbol_names_;
  std::vector<std::int64_t> example_sizes_;  // of the symbols
  std::size_t captured_ = 0;
  SourceText no_source_{"", ""};
  mutable FuseProgram program_{no_source_, {}};
  std::vector<Step> steps_;
  std::unique_ptr<Run> run_;
};

}  // namespace fusion_cache::frontend
