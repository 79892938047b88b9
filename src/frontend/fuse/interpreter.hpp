#pragma once

#include <utility>

#include "frontend/fuse/library.hpp"

namespace fusion_cache::frontend {

/// What all the interpreters of one file share.
struct FuseProgram {
  FuseProgram(const SourceText& text, Module statements);

  /// The whole name of what is imported as `name`, or of the module that is customarily called so.
  [[nodiscard]] std::optional<std::string> path_of(const std::string& name) const;

  const SourceText& source;
  Module module;
  std::map<std::string, const Function*> functions;
  Library library = Library::Unnamed;  ///< the only one that the file imports or uses
  std::size_t steps = 0;               ///< of all its fusions
};

/// Evaluates a `.fuse` file and the library into one composer. Functions are inlined as they are called.
class Interpreter {
 public:
  using Scope = std::map<std::string, FuseValue>;

  struct Returned {
    FuseValue value;
    const Expression* expression;
  };

  Interpreter(FuseProgram& program, const std::string& fusion_name,
              ir::Composer::Views views = ir::Composer::Views::Plain);

  Context& context() { return context_; }
  /// Gives its value to each name in a parameter's type that has none: a named dimension.
  void declare_dimensions(const Expression& size);
  /// An expression at the top of the file, with these further names.
  FuseValue evaluate(const Expression& expression, Scope names = {});
  Returned run(const Function& function, Scope parameters);

  /// A function by its plain name, or by the whole name of its module.
  FuseValue call(const std::string& name, const Arguments& arguments);
  FuseValue call(const ModuleName& module, const std::string& name, const Arguments& arguments);
  /// The tensor is the first argument.
  FuseValue call_method(const std::string& name, const Arguments& arguments);
  FuseValue attribute(const FuseValue& value, const std::string& name);

 private:
  /// One call of a function. The library's have a section, and their errors are placed at the file's call.
  struct Frame {
    Scope scope;
    const Function* function = nullptr;
    std::optional<Section> section = {};
  };

  template <class Work>
  auto locating(const Frame& frame, Span span, const Work& work) const {
    return frame.section ? work() : program_.source.locating(span, work);
  }

  // interpreter.cpp
  std::optional<Returned> execute(const std::vector<Statement>& block, Frame& frame);
  std::optional<Returned> execute(const Statement& statement, Frame& frame);
  void assign(const Expression& target, const FuseValue& value, Frame& frame);
  FuseValue value_of(const Expression& expression, const Frame& frame);
  FuseValue value_here(const Expression& expression, const Frame& frame);
  std::vector<FuseValue> values_of(std::span<const Expression> items, const Frame& frame);
  FuseValue chain(const Expression& expression, const Frame& frame);
  FuseValue comprehension(const Expression& expression, Frame frame);
  bool holds(const Expression& condition, const Frame& frame);
  FuseValue look_up(const std::string& name, const Frame& frame);

  // interpreter_calls.cpp
  Arguments arguments_of(std::span<const Expression> parts, const Frame& frame);
  FuseValue receiver(const Expression& expression, const Frame& frame);
  FuseValue call_in_file(const Expression& expression, const Frame& frame);
  FuseValue call_on(const Expression& expression, const Frame& frame);
  std::optional<FuseValue> call_imported(const std::string& name, const Arguments& arguments);
  std::optional<FuseValue> call_plain(const std::string& name, const Arguments& arguments, const Function* namesake);
  std::optional<FuseValue> call_in(Section section, const std::string& name, const Arguments& arguments);
  std::optional<FuseValue> call_method_of(Library library, const std::string& name, const Arguments& arguments);
  FuseValue inlined(const Function& function, std::optional<Section> section, const Arguments& arguments);
  [[noreturn]] void refuse_unknown(const std::string& name) const;
  FuseValue member(const std::string& path, const std::string& name);

  FuseProgram& program_;
  Context context_;
  Scope globals_;
  int depth_ = 0;
};

/// Gives a variable another value for as long as it lives.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  ~Override() { variable_ = before_; }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  T& variable_;
  T before_;
};

}  // namespace fusion_cache::frontend
