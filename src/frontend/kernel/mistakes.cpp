#include "frontend/kernel/mistakes.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/python/value.hpp"

namespace fusion_cache::frontend {
namespace {

using Role = OwnKernel::Argument::Role;
using Words = std::vector<std::string>;

void check_names(const OwnKernel& kernel) {
  Words known = dimensions_of(kernel);
  append(known, mapped(kernel.parameters, std::mem_fn(&OwnKernel::Parameter::name)));
  const auto check = [&](std::string_view what, const Words& expressions) {
    for (const std::string& text : expressions) {
      for (const std::string& name : Formula(fmt::format("{} of {}", what, kernel.entry.name), text).names()) {
        if (contains(known, name)) continue;
        refuse("{} of {}, '{}': '{}' is no parameter or dimension{}", what, kernel.entry.name, text, name,
               suggestion(name, known));
      }
    }
  };
  check("a constraint", kernel.constraints);
  check("the global size", kernel.entry.global);
  check("the local size", kernel.entry.local);
  if (kernel.reference) check("the reference's global size", kernel.reference->global);
  for (const OwnKernel::Stage& stage : kernel.stages) {
    for (const Words* sizes : {&stage.global, &stage.local, &stage.offset})
      check("the geometry of " + stage.name, *sizes);
  }
  for (const OwnKernel::Argument& argument : kernel.arguments) check("an argument", argument.sizes);
}

/// Making no element finds the unknown names and functions.
void check_generators(const OwnKernel& kernel) {
  const std::vector<std::int64_t> sizes(dimensions_of(kernel).size());
  for (const OwnKernel::Argument& argument : kernel.arguments) {
    for (const std::string& generator : {argument.details.generator, argument.details.expected_generator}) {
      if (!generator.empty()) generated(kernel, argument, generator, 0, sizes);
    }
  }
}

std::string without_comments(std::string_view text) {
  std::string code;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view two = text.substr(at, 2);
    const std::string_view closing = two == "//" ? "\n" : two == "/*" ? "*/" : "";
    code += closing.empty() ? text[at] : ' ';
    if (!closing.empty()) at = std::min(text.find(closing, at + 2), text.size()) + closing.size() - 1;
  }
  return code;
}

/// A driver checks only an argument's width, and may crash on a buffer where it expects an image.
void check_type(const std::string& kernel, const OwnKernel::Argument& argument, const std::string& declared) {
  const Words words = mapped(split(replace_all(replace_all(declared, "\n", " "), "\t", " "), ' '),
                             [](const std::string& word) { return std::string(trimmed(word)); });
  const auto expect_none_of = [&](const Words& others, std::string_view described) {
    if (std::ranges::find_first_of(words, others) == words.end()) return;
    refuse("{}: argument '{}' is described as {}, but the kernel declares '{}'", kernel, argument.name, described,
           trimmed(declared));
  };
  const bool is_pointer = declared.find_first_of("*[") != std::string::npos;
  if (!argument.details.image) {
    expect_none_of({"image1d_t", "image1d_buffer_t", "image1d_array_t", "image2d_t", "image2d_array_t", "image3d_t"},
                   "no image");
  }
  if (argument.role != Role::Sampler) expect_none_of({"sampler_t"}, "no sampler");
  if (is_pointer && argument.details.image) expect_none_of(words, "an image");
  if (is_pointer && argument.role == Role::Sampler) expect_none_of(words, "a sampler");
  if (!is_pointer && (argument.role == Role::Scalar || argument.role == Role::Size)) {
    expect_none_of(ir::is_float(argument.type) ? Words{"int", "uint", "long", "ulong"} : Words{"float", "double"},
                   name_of(argument.type));
  }
}

void check_types(const OwnKernel& kernel, const std::string& name, const std::vector<std::size_t>& passed) {
  const Words declared = declared_parameters(kernel.entry.source, name);
  if (declared.size() != passed.size()) return;
  for (std::size_t i = 0; i < declared.size(); ++i) check_type(name, kernel.arguments[passed[i]], declared[i]);
}

}  // namespace

Words declared_parameters(const program::Source& source, const std::string& kernel) {
  const std::string text = without_comments(source.text);
  const std::string head = "void " + kernel;
  std::vector<std::string_view> lists;
  for (std::size_t at = text.find(head); at != std::string::npos; at = text.find(head, at + 1)) {
    const std::string_view rest = trimmed(std::string_view(text).substr(at + head.size()));
    if (rest.starts_with('(')) lists.push_back(rest);
  }
  if (lists.size() != 1) return {};
  const std::size_t end = lists[0].find_first_of("()#", 1);
  return end != std::string_view::npos && lists[0][end] == ')' ? split(lists[0].substr(1, end - 1), ',') : Words();
}

void refuse_mistakes(const OwnKernel& kernel) {
  check_names(kernel);
  check_generators(kernel);
  if (kernel.stages.empty())
    check_types(kernel, kernel.entry.name, tabulated(kernel.arguments.size(), std::identity()));
  for (const OwnKernel::Stage& stage : kernel.stages) check_types(kernel, stage.name, arguments_of(kernel, stage));
}

}  // namespace fusion_cache::frontend
