#include "frontend/fuse/syntax.hpp"

#include <fmt/core.h>

#include <set>

namespace fusion_cache::frontend {
namespace {

using Kind = Expression::Kind;

class ModuleParser {
 public:
  explicit ModuleParser(const SourceText& source) : source_(source), parser_(source) {}

  Module run() {
    while (parser_.peek().kind != Token::Kind::End) {
      if (parser_.peek().indent > 0)
        source_.refuse_at(parser_.peek().span, "this line is indented, but is in no function");
      if (skip_docstring()) continue;
      if (parser_.accept("def")) {
        module_.functions.push_back(function());
      } else if (parser_.peek_text() == "warm" && parser_.peek_text(1) == "(") {
        module_.warm_calls.push_back(parser_.expression());
        end_statement();
      } else {
        module_.constants.push_back(assignment());
      }
    }
    return std::move(module_);
  }

 private:
  void end_statement() {
    const bool has_semicolon = parser_.accept(";");
    if (parser_.peek().kind == Token::Kind::Newline) {
      parser_.advance();
    } else if (!has_semicolon) {
      parser_.unexpected("the end of the line");
    }
  }

  bool skip_docstring() {
    if (parser_.peek().kind != Token::Kind::String) return false;
    parser_.advance();
    end_statement();
    return true;
  }

  void check_target(const Expression& target) const {
    if (target.kind != Kind::Name && target.kind != Kind::List) {
      source_.refuse_at(target.span, "only a name can be assigned to; a tensor never changes");
    }
    for (const Expression& item : target.parts) check_target(item);
  }

  Assignment assignment() {
    Assignment result{parser_.expressions(), {}};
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

  void parameters(Function& function) {
    std::set<std::string> names;
    parser_.expect("(");
    while (!parser_.accept(")")) {
      const Span span = parser_.peek().span;
      Parameter& parameter = function.parameters.emplace_back(Parameter{parser_.expect_name(), span});
      if (!names.insert(parameter.name).second)
        source_.refuse_at(span, fmt::format("there are two parameters named '{}'", parameter.name));
      if (parser_.accept(":")) parameter.type = parser_.expression();
      if (parser_.accept("=")) parameter.default_value = parser_.expression();
      if (parameter.type.has_value() == function.is_helper()) {
        source_.refuse_at(span, "give every parameter a type to make a fusion, or none to make a helper");
      }
      if (parser_.peek_text() != ")" && !parser_.accept(",")) parser_.unexpected("',' or ')'");
    }
  }

  Function function() {
    const Span span = parser_.peek().span;
    Function function{parser_.expect_name(), span};
    if (!function_names_.insert(function.name).second)
      source_.refuse_at(span, fmt::format("'{}' is defined twice", function.name));
    parameters(function);
    if (parser_.peek_text() == "->")
      source_.refuse_at(parser_.peek().span, "a result's type is inferred; leave it out");
    parser_.expect(":");
    const bool is_one_line = parser_.peek().kind != Token::Kind::Newline;
    if (!is_one_line) parser_.advance();
    for (const std::size_t indent = parser_.peek().indent;;) {
      if (parser_.peek().kind == Token::Kind::End || (parser_.peek().indent == 0 && !is_one_line)) {
        source_.refuse_at(span, fmt::format("'{}' must end with a return", function.name));
      }
      if (parser_.peek().indent != indent)
        source_.refuse_at(parser_.peek().span, "this line is not indented like the one before it");
      if (parser_.accept("return")) break;
      if (!skip_docstring()) function.body.push_back(assignment());
    }
    function.result = parser_.expressions();
    end_statement();
    return function;
  }

  const SourceText& source_;
  ExpressionParser parser_;
  Module module_;
  std::set<std::string> function_names_;
};

}  // namespace

Module parse_module(const SourceText& source) { return ModuleParser(source).run(); }

}  // namespace fusion_cache::frontend
