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

definition::OwnKernel::Argument image_argument(Role role, std::string name, cl_image_format pixel,
                                               std::vector<std::string> shape, cl_mem_object_type type) {
  const std::array<cl_mem_object_type, 3> plain{CL_MEM_OBJECT_IMAGE1D, CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D};
  if (type == 0 && shape.size() - 1 < plain.size()) type = plain.at(shape.size() - 1);
  const program::ImageFormat format{type, pixel.image_channel_order, pixel.image_channel_data_type};
  if (!format.is_known() || format.axes() != shape.size())
    refuse("the image '{}' has an unknown format or type, or a shape that does not fit its type", name);
  shape.push_back(std::to_string(format.channels()));
  return {
      .role = role, .name = std::move(name), .type = format.element(), .sizes = std::move(shape), .details = {format}};
}

}  // namespace

struct KernelBuilder::State {
  definition::OwnKernel kernel;
  Reference callback = {};
  Data data = {};

  definition::OwnKernel::Argument::Details& last_details(std::string_view method) {
    if (kernel.arguments.empty()) refuse("'{}' must follow the argument that it is about", method);
    return kernel.arguments.back().details;
  }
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

KernelBuilder& KernelBuilder::local_memory(std::string bytes) { return local_memory("local memory", std::move(bytes)); }

KernelBuilder& KernelBuilder::local_memory(std::string name, std::string bytes) {
  state().kernel.arguments.push_back({Role::Local, std::move(name), DType::I64, {std::move(bytes)}});
  return *this;
}

KernelBuilder& KernelBuilder::temporary(std::string name, DType type, std::vector<std::string> shape) {
  state().kernel.arguments.push_back({Role::Temporary, std::move(name), type, std::move(shape)});
  return *this;
}

KernelBuilder& KernelBuilder::value(std::string name, std::span<const std::byte> default_value) {
  state().kernel.arguments.push_back({Role::Value, std::move(name), DType::U8, {}, as_text(default_value)});
  return *this;
}

KernelBuilder& KernelBuilder::input_image(std::string name, cl_image_format format, std::vector<std::string> shape,
                                          cl_mem_object_type type) {
  state().kernel.arguments.push_back(image_argument(Role::Input, std::move(name), format, std::move(shape), type));
  return *this;
}

KernelBuilder& KernelBuilder::output_image(std::string name, cl_image_format format, std::vector<std::string> shape,
                                           cl_mem_object_type type) {
  state().kernel.arguments.push_back(image_argument(Role::Output, std::move(name), format, std::move(shape), type));
  return *this;
}

KernelBuilder& KernelBuilder::sampler(std::string name, bool normalized_coordinates, cl_addressing_mode addressing,
                                      cl_filter_mode filter) {
  state().kernel.arguments.push_back({.role = Role::Sampler,
                                      .name = std::move(name),
                                      .type = DType::U8,
                                      .details = {.sampler = {normalized_coordinates, addressing, filter}}});
  return *this;
}

KernelBuilder& KernelBuilder::members(const std::vector<Member>& list) {
  const auto narrow = [](std::size_t size) {
    return static_cast<std::uint32_t>(std::min<std::size_t>(size, UINT32_MAX));
  };
  state().last_details("members").members = mapped(list, [&](const Member& member) {
    return definition::Member{member.name, member.type, narrow(member.offset), narrow(member.count)};
  });
  return *this;
}

KernelBuilder& KernelBuilder::generator(std::string expression) {
  state().last_details("generator").generator = std::move(expression);
  return *this;
}

KernelBuilder& KernelBuilder::unchecked() {
  state().last_details("unchecked").is_compared = false;
  return *this;
}

KernelBuilder& KernelBuilder::data(Data callback) {
  state().kernel.has_data_callback = callback != nullptr;
  state().data = std::move(callback);
  return *this;
}

KernelBuilder& KernelBuilder::stage(std::string kernel, std::vector<std::string> arguments,
                                    std::vector<std::string> global, std::vector<std::string> local,
                                    std::vector<std::string> offset) {
  state().kernel.stages.push_back(
      {std::move(kernel), std::move(arguments), std::move(global), std::move(local), std::move(offset)});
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
  definition->remarks = frontend::doubts_about(definition->own_kernel()->description);
  definition->reference = state().callback;
  definition->data = state().data;
  return detail::Access::fusion(std::move(definition));
}

}  // namespace fusion_cache
