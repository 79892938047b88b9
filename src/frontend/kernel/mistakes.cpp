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
  // A T1 file's global size is made from its local size.
  check("the local size", kernel.entry.local);
  check("the global size", kernel.entry.global);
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

Words words_of(std::string declaration) {
  std::ranges::replace_if(
      declaration, [](char c) { return c == '*' || c < ' '; }, ' ');
  return split(declaration, ' ');
}

/// A driver checks only an argument's width, and may crash on a buffer where it expects an image.
void check_type(const std::string& kernel, const OwnKernel::Argument& argument, const std::string& declared) {
  const Words words = words_of(declared);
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

/// Calls `visit` with each stage's name, each of its arguments, and that one's declaration, where those can be told.
template <class Visit>
void each_declared(const OwnKernel& kernel, const Visit& visit) {
  const auto visit_stage = [&](const std::string& name, const std::vector<std::size_t>& passed) {
    const Words declared = declared_parameters(kernel.entry.source, name);
    if (declared.size() != passed.size()) return;
    for (std::size_t i = 0; i < declared.size(); ++i) visit(name, kernel.arguments[passed[i]], declared[i]);
  };
  if (kernel.stages.empty()) visit_stage(kernel.entry.name, tabulated(kernel.arguments.size(), std::identity()));
  for (const OwnKernel::Stage& stage : kernel.stages) visit_stage(stage.name, arguments_of(kernel, stage));
}

/// Any buffer may be described as bytes.
bool has_other_elements(const OwnKernel::Argument& argument, const std::string& declared) {
  static const std::map<std::string, DType> kTypes{{"float", DType::F32}, {"double", DType::F64},
                                                   {"int", DType::I32},   {"uint", DType::U32},
                                                   {"long", DType::I64},  {"ulong", DType::U64}};
  const auto differs = [&](const std::string& word) {
    const auto found = kTypes.find(word.substr(0, word.find_last_not_of("0123456789") + 1));
    return found != kTypes.end() && (size_of(found->second) != size_of(argument.type) ||
                                     ir::is_float(found->second) != ir::is_float(argument.type));
  };
  const Words words = words_of(declared);
  const auto type = std::ranges::find_if(words, differs);
  return argument.is_tensor() && !argument.details.image && size_of(argument.type) > 1 && type != words.end() &&
         !(*type == "int" && (contains(words, "long") || contains(words, "short")));
}

/// All the text in which a parameter can have an effect.
std::string uses_of_parameters(const OwnKernel& kernel) {
  const OwnKernel::Entry& entry = kernel.entry;
  Words texts{entry.name,         entry.source.text, entry.source.options,
              join(entry.global), join(entry.local), join(kernel.constraints)};
  for (const OwnKernel::Stage& stage : kernel.stages)
    append(texts, {stage.name, join(stage.global), join(stage.local), join(stage.offset)});
  for (const OwnKernel::Argument& argument : kernel.arguments) append(texts, argument.sizes);
  return join(texts);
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
  each_declared(kernel, check_type);
}

Words doubts_about(const OwnKernel& kernel) {
  Words doubts;
  each_declared(kernel, [&](const std::string& name, const OwnKernel::Argument& argument, const std::string& declared) {
    if (!has_other_elements(argument, declared)) return;
    doubts.push_back(fmt::format("{}: buffer '{}' is described as {}, but the kernel declares '{}'", name,
                                 argument.name, name_of(argument.type), trimmed(declared)));
  });
  const std::string uses = uses_of_parameters(kernel);
  Words unused;
  for (const auto& [name, values] : kernel.parameters) {
    if (values.size() > 1 && uses.find(name) == std::string::npos) unused.push_back(name);
  }
  if (!unused.empty())
    doubts.push_back(
        fmt::format("{}: nothing mentions {}, so each value gives the same kernel", kernel.entry.name, join(unused)));
  return doubts;
}

}  // namespace fusion_cache::frontend
