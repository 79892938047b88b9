#include "fusion_cache/kernel.hpp"

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/fail.hpp"
#include "definition/includes.hpp"
#include "frontend/kernel/mistakes.hpp"

namespace fusion_cache {
namespace {

using Role = definition::OwnKernel::Argument::Role;

std::string as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

struct KernelBuilder::State {
  definition::OwnKernel kernel;
  Reference callback = {};
};

KernelBuilder::KernelBuilder(std::string name, std::string source, std::string options)
    : state_(std::make_unique<State>(State{{{std::move(name), {std::move(source), std::move(options)}}}})) {}
KernelBuilder::~KernelBuilder() = default;
KernelBuilder::KernelBuilder(KernelBuilder&& other) noexcept = default;
KernelBuilder& KernelBuilder::operator=(KernelBuilder&& other) noexcept = default;

KernelBuilder::State& KernelBuilder::state() const {
  if (!state_) refuse("this builder was moved from");
  return *state_;
}

KernelBuilder& KernelBuilder::parameter(std::string name, const std::vector<std::int64_t>& values) {
  return text_parameter(std::move(name), mapped(values, [](std::int64_t value) { return std::to_string(value); }));
}

KernelBuilder& KernelBuilder::text_parameter(std::string name, std::vector<std::string> values) {
  state().kernel.parameters.push_back({std::move(name), std::move(values)});
  return *this;
}

KernelBuilder& KernelBuilder::constraint(std::string expression) {
  state().kernel.constraints.push_back(std::move(expression));
  return *this;
}

KernelBuilder& KernelBuilder::geometry(std::vector<std::string> global, std::vector<std::string> local) {
  state().kernel.entry.global = std::move(global);
  state().kernel.entry.local = std::move(local);
  return *this;
}

KernelBuilder& KernelBuilder::input(std::string name, DType type, std::vector<std::string> shape,
                                    std::span<const std::byte> sample) {
  state().kernel.arguments.push_back({Role::Input, std::move(name), type, std::move(shape), as_text(sample)});
  return *this;
}

KernelBuilder& KernelBuilder::output(std::string name, DType type, std::vector<std::string> shape) {
  state().kernel.arguments.push_back({Role::Output, std::move(name), type, std::move(shape)});
  return *this;
}

KernelBuilder& KernelBuilder::in_out(std::string name, DType type, std::vector<std::string> shape,
                                     std::span<const std::byte> sample) {
  state().kernel.arguments.push_back({Role::InOut, std::move(name), type, std::move(shape), as_text(sample)});
  return *this;
}

KernelBuilder& KernelBuilder::scalar(std::string name, DType type, Scalar default_value) {
  const std::optional<ir::Number> value = ir::number_from(default_value, type);
  if (!value) refuse("the default of '{}' is not a value of {}", name, name_of(type));
  state().kernel.arguments.push_back({Role::Scalar, std::move(name), type, {}, ir::element_bytes(type, *value)});
  return *this;
}

KernelBuilder& KernelBuilder::size(DType type, std::string expression) {
  state().kernel.arguments.push_back({Role::Size, expression, type, {std::move(expression)}});
  return *this;
}

KernelBuilder& KernelBuilder::local_memory(std::string bytes) {
  state().kernel.arguments.push_back({Role::Local, "local memory", DType::I64, {std::move(bytes)}});
  return *this;
}

KernelBuilder& KernelBuilder::reference(std::string name, std::string source, std::vector<std::string> global) {
  state().kernel.reference = {
      std::move(name), {std::move(source), state().kernel.entry.source.options}, std::move(global)};
  return *this;
}

KernelBuilder& KernelBuilder::reference(Reference callback) {
  state().callback = std::move(callback);
  return *this;
}

KernelBuilder& KernelBuilder::tolerance(double relative) {
  if (!(relative >= 0)) refuse("a tolerance cannot be {}", relative);
  state().kernel.tolerance = relative;
  return *this;
}

Fusion KernelBuilder::finish() const {
  definition::OwnKernel kernel = state().kernel;
  kernel.entry.source = definition::keyable_source(kernel.entry.name, kernel.entry.source, ".");
  if (kernel.reference)
    kernel.reference->source = definition::keyable_source(kernel.reference->name, kernel.reference->source, ".");
  frontend::refuse_mistakes(kernel);
  auto definition =
      std::make_shared<definition::Definition>(std::make_shared<frontend::ParsedKernel>(std::move(kernel)));
  definition->reference = state().callback;
  return detail::Access::fusion(std::move(definition));
}

}  // namespace fusion_cache
