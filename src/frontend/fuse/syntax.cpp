#include "frontend/fuse/syntax.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace fusion_cache::frontend {
namespace {

using Kind = Expression::Kind;

constexpr int kMaxBlockDepth = 50;

/// Whether the parameter's type names an element type, as `f32[N]` does and `Tensor` or `float` does not.
bool has_own_type(const Parameter& parameter) {
  if (!parameter.type) return false;
  const std::string& name = parameter.type->text;
  return name != "Tensor" && name != "ndarray" && name != "float" && name != "int";
}

bool returns(const std::vector<Statement>& block) {
  if (block.empty()) return false;
  const Statement& last = block.back();
  return last.kind == Statement::Kind::Return || (returns(last.body) && returns(last.otherwise));
}

class ModuleParser {
 public:
  explicit ModuleParser(const SourceText& source)
      : source_(source), parser_(source, ExpressionParser::Syntax::Program) {}

  Module run() {
    while (parser_.peek().kind != Token::Kind::End) {
      if (parser_.peek().indent > 0)
        source_.refuse_at(parser_.peek().span, "this line is indented, but is in no function");
      if (skip_idle_statement()) continue;
      if (parser_.accept("def")) {
        module_.functions.push_back(function());
      } else if (parser_.peek_text() == "warm" && parser_.peek_text(1) == "(") {
        module_.warm_calls.push_back(parser_.expression());
        end_statement();
      } else {
        module_.constants.push_back(assignment());
        note_prefixes(module_.constants.back().value, module_.prefixes);
      }
    }
    return std::move(module_);
  }

 private:
  void end_statement() {
    const bool has_semicolon = parser_.accept(";");
    has_ended_line_ = parser_.peek().kind == Token::Kind::Newline;
    if (has_ended_line_) {
      parser_.advance();
    } else if (!has_semicolon) {
      parser_.unexpected("the end of the line");
    }
  }

  /// A docstring, `pass`, or an import, which counts for the whole file.
  bool skip_idle_statement() {
    if (parser_.peek().kind == Token::Kind::String || parser_.peek_text() == "pass") {
      parser_.advance();
    } else if (parser_.accept("import")) {
      import_modules();
    } else if (parser_.accept("from")) {
      import_names();
    } else {
      return false;
    }
    end_statement();
    return true;
  }

  Import dotted_name() {
    const Span span = parser_.peek().span;
    std::string path = parser_.expect_name();
    while (parser_.accept(".")) path += "." + parser_.expect_name();
    return {path, span};
  }

  void import_modules() {
    do {
      Import module = dotted_name();
      const bool is_renamed = parser_.accept("as");
      if (!is_renamed) module.path = module.path.substr(0, module.path.find('.'));
      module_.imports.insert_or_assign(is_renamed ? parser_.expect_name() : module.path, module);
    } while (parser_.accept(","));
  }

  void import_names() {
    const Import module = dotted_name();
    parser_.expect("import");
    if (parser_.accept("*")) return module_.star_imports.push_back(module);
    const bool is_bracketed = parser_.accept("(");
    do {
      const std::string name = parser_.expect_name();
      module_.imports.insert_or_assign(parser_.accept("as") ? parser_.expect_name() : name,
                                       Import{module.path + "." + name, module.span});
    } while (parser_.accept(",") && parser_.peek_text() != ")");
    if (is_bracketed) parser_.expect(")");
  }

  static void note_prefixes(const Expression& expression, std::set<std::string>& prefixes) {
    if ((expression.kind == Kind::Attribute || expression.kind == Kind::Method) &&
        expression.parts[0].kind == Kind::Name)
      prefixes.insert(expression.parts[0].text);
    for (const Expression& part : expression.parts) note_prefixes(part, prefixes);
  }

  static void note_prefixes(const std::vector<Statement>& block, std::set<std::string>& prefixes) {
    for (const Statement& statement : block) {
      note_prefixes(statement.value, prefixes);
      note_prefixes(statement.body, prefixes);
      note_prefixes(statement.otherwise, prefixes);
    }
  }

  /// A variable may be called `F` too.
  static void forget_variables(const std::vector<Statement>& block, std::set<std::string>& prefixes) {
    for (const Statement& statement : block) {
      prefixes.erase(statement.target.text);
      for (const Expression& name : statement.target.parts) prefixes.erase(name.text);
      forget_variables(statement.body, prefixes);
      forget_variables(statement.otherwise, prefixes);
    }
  }

  void check_target(const Expression& target) const {
    if (target.kind != Kind::Name && target.kind != Kind::List && target.kind != Kind::Starred) {
      source_.refuse_at(target.span, "only a name can be assigned to; a tensor never changes");
    }
    for (const Expression& item : target.parts) check_target(item);
  }

  Statement assignment() {
    Statement result{Statement::Kind::Assign, parser_.peek().span, parser_.expressions()};
    const Span sign = parser_.peek().span;
    const std::string_view text = parser_.peek_text();
    if (!text.ends_with('=')) source_.refuse_at(result.target.span, "expected an assignment, as in y = x + 1");
    check_target(result.target);
    parser_.advance();
    result.value = parser_.expressions();
    if (text != "=") {
      const Expression operation{Kind::Operator, sign, std::string(text.substr(0, text.size() - 1))};
      result.value = {Kind::Chain, sign, "", {result.target, operation, result.value}};
    }
    end_statement();
    return result;
  }

  Statement branch(Span span, std::size_t indent, int depth) {
    Statement result{Statement::Kind::If, span, {}, parser_.expression()};
    result.body = block(indent, depth + 1);
    if (parser_.peek().indent != indent) return result;
    const Span next = parser_.peek().span;
    if (parser_.accept("elif")) {
      result.otherwise.push_back(branch(next, indent, depth + 1));
    } else if (parser_.accept("else")) {
      result.otherwise = block(indent, depth + 1);
    }
    return result;
  }

  Statement statement(int depth) {
    const Span span = parser_.peek().span;
    const std::size_t indent = parser_.peek().indent;
    if (parser_.accept("if")) return branch(span, indent, depth);
    if (parser_.accept("for")) {
      Statement loop{Statement::Kind::For, span, parser_.loop_target()};
      parser_.expect("in");
      loop.value = parser_.expressions();
      loop.body = block(indent, depth + 1);
      return loop;
    }
    const bool asserts = parser_.accept("assert");
    if (!asserts && !parser_.accept("return")) return assignment();
    Statement result{asserts ? Statement::Kind::Assert : Statement::Kind::Return,
                     span,
                     {},
                     asserts ? parser_.expression() : parser_.expressions()};
    if (asserts && parser_.accept(",")) result.target = parser_.expression();
    end_statement();
    return result;
  }

  /// From the colon on. `outer` is the indent of the line that it is on. A function's body has the `depth` 0.
  std::vector<Statement> block(std::size_t outer, int depth) {
    if (depth > kMaxBlockDepth)
      source_.refuse_at(parser_.peek().span,
                        fmt::format("loops and branches can nest at most {} deep", kMaxBlockDepth));
    parser_.expect(":");
    const bool is_one_line = parser_.peek().kind != Token::Kind::Newline;
    if (!is_one_line) parser_.advance();
    const std::size_t indent = parser_.peek().indent;
    if (!is_one_line && indent <= outer && depth > 0) parser_.unexpected("an indented line");
    std::vector<Statement> statements;
    while (parser_.peek().kind != Token::Kind::End && (is_one_line || parser_.peek().indent > outer)) {
      if (parser_.peek().indent != indent)
        source_.refuse_at(parser_.peek().span, "this line is not indented like the one before it");
      if (!skip_idle_statement()) statements.push_back(statement(depth));
      if (depth == 0 ? returns(statements) : is_one_line && has_ended_line_) break;
    }
    return statements;
  }

  void parameters(Function& function) {
    std::set<std::string> names;
    parser_.expect("(");
    while (!parser_.accept(")")) {
      const Span span = parser_.peek().span;
      const std::string star = parser_.accept("*") ? "*" : "";
      Parameter& parameter = function.parameters.emplace_back(Parameter{star + parser_.expect_name(), span});
      if (!names.insert(parameter.name).second)
        source_.refuse_at(span, fmt::format("there are two parameters named '{}'", parameter.name));
      if (parser_.accept(":")) parameter.type = parser_.expression();
      if (parser_.accept("=")) parameter.default_value = parser_.expression();
      if (parser_.peek_text() != ")" && !parser_.accept(",")) parser_.unexpected("',' or ')'");
    }
    const auto is_open = [](const Parameter& parameter) {
      return !parameter.type ? !parameter.default_value
                             : parameter.type->text == "Tensor" || parameter.type->text == "ndarray";
    };
    const auto open = std::ranges::find_if(function.parameters, is_open);
    const auto is_tensor = [](const Parameter& parameter) {
      return parameter.type && parameter.type->kind == Kind::Subscript;
    };
    if (open != function.parameters.end() && std::ranges::any_of(function.parameters, is_tensor))
      source_.refuse_at(open->span, "give every parameter a type to make a fusion, or none to make a helper");
    function.is_helper = open != function.parameters.end() ||
                         (!function.parameters.empty() && std::ranges::none_of(function.parameters, has_own_type));
  }

  Function function() {
    const Span span = parser_.peek().span;
    Function function{parser_.expect_name(), span};
    if (!function_names_.insert(function.name).second)
      source_.refuse_at(span, fmt::format("'{}' is defined twice", function.name));
    parameters(function);
    if (parser_.accept("->")) function.result_type = parser_.expression();
    function.body = block(0, 0);
    if (!returns(function.body)) source_.refuse_at(span, fmt::format("'{}' must end with a return", function.name));
    note_prefixes(function.body, function.prefixes);
    forget_variables(function.body, function.prefixes);
    for (const Parameter& parameter : function.parameters) function.prefixes.erase(parameter.name);
    return function;
  }

  const SourceText& source_;
  ExpressionParser parser_;
  Module module_;
  std::set<std::string> function_names_;
  bool has_ended_line_ = false;
};

}  // namespace

Module parse_module(const SourceText& source) { return ModuleParser(source).run(); }

}  // namespace fusion_cache::frontend
