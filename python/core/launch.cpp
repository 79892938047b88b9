#include "launch.hpp"

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "interrupts.hpp"

namespace fusion_cache::python {
namespace {

/// Attributes that every launch on PyOpenCL's arrays reads. They are kept to the end of the process.
struct Names {
  static const Names& get() {
    static const Names kNames;
    return kNames;
  }
  static nb::handle kept(const char* name) { return PyUnicode_InternFromString(name); }

  nb::handle int_ptr = kept("int_ptr"), base_data = kept("base_data"), dtype = kept("dtype"), shape = kept("shape"),
             strides = kept("strides"), offset = kept("offset"), queue = kept("queue"), events = kept("events");
};

/// Null until the program has imported it.
nb::handle pyopencl_array() {
  static nb::handle type;
  if (type.is_valid()) return type;
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "pyopencl.array");
  return module.is_valid() && nb::hasattr(module, "Array") ? type = nb::getattr(module, "Array").release() : type;
}

struct Bridge {
  static const Bridge& get() {
    static const Bridge kBridge;
    return kBridge;
  }
  static nb::handle kept(const char* name) {
    return nb::getattr(nb::module_::import_("fusion_cache._pyopencl"), name).release();
  }

  nb::handle empty = kept("empty"), event = kept("event");
};

template <class Handle>
Handle handle_of(nb::handle object) {
  if (object.is_none()) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how PyOpenCL gives its objects.
  return reinterpret_cast<Handle>(nb::cast<std::uintptr_t>(nb::getattr(object, Names::get().int_ptr)));
}

Extents extents_of(nb::handle tuple, std::int64_t unit = 1) {
  std::array<std::int64_t, kMaxRank> values{};
  std::size_t rank = 0;
  for (const nb::handle item : nb::cast<nb::tuple>(tuple)) {
    if (rank == kMaxRank) refuse("a tensor can have at most {} axes", kMaxRank);
    const auto value = nb::cast<std::int64_t>(item);
    if (value % unit != 0) refuse("an array's strides must be whole elements");
    values.at(rank++) = value / unit;
  }
  return std::span<const std::int64_t>(values.data(), rank);
}

std::vector<Scalar> scalars_by_name(const Fusion& fusion, const nb::dict& given) {
  const ir::Signature& signature = detail::Access::definition(fusion).signature();
  const auto names = mapped(signature.scalars, [](const ir::ScalarType& scalar) { return scalar.name; });
  for (const auto& [key, value] : given) {
    if (const auto name = nb::cast<std::string>(key); !contains(names, name))
      refuse("{} has no scalar '{}'{}", fusion.name(), name, suggestion(name, names));
  }
  return mapped(signature.scalars, [&](const ir::ScalarType& scalar) {
    if (given.contains(scalar.name.c_str())) return scalar_from(given[scalar.name.c_str()]);
    if (!scalar.default_value) refuse("{} needs its scalar '{}'", fusion.name(), scalar.name);
    return ir::scalar_from(*scalar.default_value, scalar.type);
  });
}

void prepare(Launch& launch, nb::handle cache, const Fusion& fusion, const nb::tuple& inputs, const nb::dict& scalars) {
  for (const nb::handle input : inputs) launch.add_input(input, place_of(input).value_or(Place::Host));
  launch.options.scalars = scalars_by_name(fusion, scalars);
  launch.use(cache);
}

}  // namespace

std::optional<Place> place_of(nb::handle value) {
  if (value.type().is(NumPy::get().ndarray)) return Place::Host;
  if (nb::isinstance<DeviceArray>(value)) return Place::Device;
  if (const nb::handle type = pyopencl_array(); type.is_valid() && nb::isinstance(value, type)) return Place::PyOpenCL;
  if (value.is_type() || nb::isinstance(value, NumPy::get().generic)) return std::nullopt;
  return nb::hasattr(value, "__array__") ? std::optional(Place::Host) : std::nullopt;
}

Launch::Tensor Launch::described(nb::handle array, Place place, bool is_written) {
  Tensor tensor{nb::borrow(array), place};
  if (place == Place::Host) {
    tensor.host = std::make_unique<HostArray>(array, is_written);
    tensor.type = tensor.host->type();
    tensor.view.shape = tensor.host->shape();
  } else if (place == Place::Device) {
    const DeviceArray& own = *nb::inst_ptr<DeviceArray>(array);
    tensor.type = own.type;
    tensor.view = {own.storage->memory.get(), own.shape};
  } else {
    const Names& names = Names::get();
    const nb::object dtype = nb::getattr(array, names.dtype);
    const nb::object memory = nb::getattr(array, names.base_data);
    tensor.type = type_from(dtype);
    const auto offset = nb::cast<std::int64_t>(nb::getattr(array, names.offset));
    const std::int64_t unit = ir::bytes_of(tensor.type);
    if (offset % unit != 0 || !dtype.equal(dtype_object(tensor.type)) ||
        !(memory.is_none() || nb::hasattr(memory, names.int_ptr)))
      refuse("a PyOpenCL array must lie in a buffer, at a whole element and in this machine's byte order");
    tensor.view = {handle_of<cl_mem>(memory), extents_of(nb::getattr(array, names.shape)), offset / unit,
                   extents_of(nb::getattr(array, names.strides), unit)};
  }
  return tensor;
}

const Launch::Tensor& Launch::add_input(nb::handle array, Place place) {
  constexpr std::size_t kUsualCount = 4;
  if (inputs_.empty()) inputs_.reserve(kUsualCount);
  place_ = std::max(place_, place);
  return inputs_.emplace_back(described(array, place, false));
}

void Launch::give_shapes(std::vector<frontend::TraceInput>& arguments) const {
  for (auto input = inputs_.begin(); frontend::TraceInput & argument : arguments) {
    if (argument.is_tensor) argument.shape = (input++)->view.shape.values();
  }
}

void Launch::add_constant(nb::handle array) { inputs_.push_back(described(array, place_of(array).value(), false)); }

nb::object Launch::home() const {
  for (const Tensor& input : inputs_) {
    if (input.place == Place::Device) return nb::inst_ptr<DeviceArray>(input.array)->cache;
  }
  const auto found = std::ranges::find(inputs_, Place::PyOpenCL, &Tensor::place);
  return found != inputs_.end() ? nb::getattr(found->array, Names::get().queue) : nb::none();
}

void Launch::use(nb::handle cache) {
  cache_object_ = cache;
  cache_ = &nb::cast<PyCache&>(cache);
  cache_->expect_usable();
}

void Launch::add_output(nb::handle array) {
  has_callers_outputs_ = true;
  outputs_.push_back(described(array, place_of(array).value_or(Place::Host), true));
}

nb::object Launch::make_output(DType type, const Extents& shape) {
  nb::object array;
  if (place_ == Place::Device) {
    array = nb::cast(DeviceArray::empty(cache_object_, type, shape));
  } else if (place_ == Place::Host) {
    array = NumPy::get().empty(shape_object(shape.values()), dtype_object(type));
  } else {
    array = Bridge::get().empty(cache_object_, std::ranges::find(inputs_, place_, &Tensor::place)->array,
                                shape_object(shape.values()), dtype_object(type));
  }
  outputs_.push_back(described(array, place_, true));
  return array;
}

nb::list Launch::make_outputs(const ir::Signature& signature, const std::vector<std::vector<std::int64_t>>& shapes) {
  nb::list arrays;
  for (std::size_t i = 0; i < shapes.size(); ++i) arrays.append(make_output(signature.outputs[i].type, shapes[i]));
  return arrays;
}

std::vector<std::vector<std::int64_t>> Launch::input_shapes() const {
  return mapped(inputs_, [](const Tensor& input) {
    return std::vector(input.view.shape.values().begin(), input.view.shape.values().end());
  });
}

void Launch::expect_types(const ir::Signature& signature) const {
  const auto expect = [&](const std::vector<Tensor>& given, const std::vector<ir::TensorType>& wanted) {
    for (std::size_t i = 0; i < std::min(given.size(), wanted.size()); ++i) {
      if (given[i].type == wanted[i].type) continue;
      refuse("{}: '{}' must be {}, but is {}; convert it with astype", signature.name, wanted[i].name,
             nb::str(dtype_object(wanted[i].type)).c_str(), nb::str(dtype_object(given[i].type)).c_str());
    }
  };
  expect(inputs_, signature.inputs);
  expect(outputs_, signature.outputs);
}

void Launch::follow(const Tensor& tensor) {
  const opencl::Queue& queue = cache_->queue();
  if (tensor.place == Place::Device && nb::inst_ptr<DeviceArray>(tensor.array)->owner().queue().get() != queue.get())
    refuse("an array is on another cache's queue; copy it with cache.array(x)");
  if (tensor.place != Place::PyOpenCL) return;
  auto* const other = handle_of<cl_command_queue>(nb::getattr(tensor.array, Names::get().queue));
  if (other != queue.get() && tensor.view.buffer != nullptr &&
      opencl::info<cl_context>(clGetMemObjectInfo, tensor.view.buffer, cl_mem_info{CL_MEM_CONTEXT}) != queue.context())
    refuse("a PyOpenCL array is in another context than the cache; open the cache with queue=array.queue");
  for (const nb::handle event : nb::getattr(tensor.array, Names::get().events))
    awaited_.push_back(opencl::Event::share(handle_of<cl_event>(event)));
  if (other == nullptr || other == queue.get() || contains(other_queues_, other)) return;
  other_queues_.push_back(other);
  opencl::check(clEnqueueMarkerWithWaitList(other, 0, nullptr, awaited_.emplace_back().out()),
                "following another queue");
  opencl::check(clFlush(other), "following another queue");
}

cl_mem Launch::stage(const HostArray& host, bool is_written, bool shares_memory) {
  const opencl::Queue& queue = cache_->queue();
  const std::span<char> memory = host.memory();
  if (shares_memory && !memory.empty()) {
    const cl_mem_flags flags = CL_MEM_USE_HOST_PTR | (is_written ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY);
    auto buffer = opencl::Memory::make("sharing an array with the device", clCreateBuffer, queue.context(), flags,
                                       memory.size(), static_cast<void*>(memory.data()));
    return staged_.emplace_back(std::make_shared<stream::Storage>(std::move(buffer), 0, nullptr))->memory.get();
  }
  cl_mem buffer = staged_.emplace_back(cache_->pool().take(std::ssize(memory)))->memory.get();
  // A hand-written kernel may read its outputs.
  if (!is_written || has_callers_outputs_) queue.write(buffer, 0, host.bytes());
  return buffer;
}

void Launch::fetch_outputs() const {
  // Where the memory is shared, this copies nothing, and is how OpenCL hands it back.
  for (const Tensor& output : outputs_) {
    if (output.host) cache_->queue().read(output.view.buffer, 0, output.host->memory());
  }
}

void Launch::announce(cl_event done) const {
  for (cl_command_queue other : other_queues_) {
    opencl::check(clFlush(cache_->queue().get()), "ordering another queue");
    opencl::check(clEnqueueBarrierWithWaitList(other, 1, &done, nullptr), "ordering another queue");
  }
  const nb::object event = Bridge::get().event(reinterpret_cast<std::uintptr_t>(done));
  for (const Tensor& output : outputs_) {
    if (output.place != Place::PyOpenCL) continue;
    // The launch has waited for its earlier events.
    auto events = nb::cast<nb::list>(nb::getattr(output.array, Names::get().events));
    events.clear();
    events.append(event);
  }
}

void Launch::run(const Fusion& fusion, const Enqueue& enqueue) {
  const definition::Definition& definition = detail::Access::definition(fusion);
  expect_types(definition.signature());
  bool involves_pyopencl = false;
  for (const std::vector<Tensor>* tensors : {&inputs_, &outputs_}) {
    for (const Tensor& tensor : *tensors) follow(tensor), involves_pyopencl |= tensor.place == Place::PyOpenCL;
  }
  // Generated kernels for a CPU take any address, so they work on NumPy's own memory. The call waits for them.
  const bool shares_memory = place_ == Place::Host && !has_callers_outputs_ && definition.fusion() != nullptr &&
                             cache_->queue().device().target.has_unaligned_vectors();
  opencl::Event done;
  if (involves_pyopencl) options.done = done.out();
  options.wait_for = mapped(awaited_, std::mem_fn(&opencl::Event::get));
  try {
    interruptibly([&] {
      std::vector<TensorView> views;
      views.reserve(inputs_.size() + outputs_.size());
      for (std::vector<Tensor>* tensors : {&inputs_, &outputs_}) {
        for (Tensor& tensor : *tensors) {
          if (tensor.host) tensor.view.buffer = stage(*tensor.host, tensors == &outputs_, shares_memory);
          views.push_back(tensor.view);
        }
      }
      const std::span<const TensorView> inputs = std::span(views).first(inputs_.size());
      const std::span<const TensorView> outputs = std::span(views).subspan(inputs_.size());
      enqueue ? enqueue(cache_->cache(), inputs, outputs, options)
              : cache_->cache().launch(fusion, inputs, outputs, options);
      fetch_outputs();
    });
  } catch (const Error&) {
    // Steps that were enqueued may still use NumPy's memory.
    if (shares_memory) clFinish(cache_->queue().get());
    cache_->raise_warnings();
    throw;
  }
  if (involves_pyopencl) announce(done.get());
  cache_->raise_warnings();
}

nb::list run_fusion(nb::handle cache, const Fusion& fusion, const nb::tuple& inputs, const nb::dict& scalars) {
  const definition::Definition& definition = detail::Access::definition(fusion);
  using Argument = definition::OwnKernel::Argument;
  if (definition.own_kernel() != nullptr &&
      std::ranges::count(definition.own_kernel()->description.arguments, Argument::Role::InOut, &Argument::role) > 0)
    refuse("{} reads an output too, so pass its outputs to `launch`", fusion.name());
  Launch launch;
  prepare(launch, cache, fusion, inputs, scalars);
  nb::list outputs = launch.make_outputs(definition.signature(), fusion.output_shapes(launch.input_shapes()));
  launch.run(fusion);
  return outputs;
}

void launch_fusion(nb::handle cache, const Fusion& fusion, const nb::tuple& inputs, const nb::tuple& outputs,
                   const nb::dict& scalars) {
  Launch launch;
  prepare(launch, cache, fusion, inputs, scalars);
  for (const nb::handle output : outputs) launch.add_output(output);
  launch.run(fusion);
}

}  // namespace fusion_cache::python
