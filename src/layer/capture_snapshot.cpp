#include "layer/capture_snapshot.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "layer/capture_staging.hpp"

namespace fusion_cache::layer {
namespace {

using Kind = Snapshot::Argument::Kind;

template <class T>
T memory_info(cl_mem memory, cl_mem_info name) {
  return opencl::info<T>(clGetMemObjectInfo, memory, name);
}

template <class Object>
Object object_in(const Setting& setting) {
  Object object = nullptr;
  if (setting.bytes && setting.size == sizeof(Object[1])) std::memcpy(&object, setting.bytes->data(), setting.size);
  return object;
}

Snapshot::Memory memory_of(cl_mem object) {
  Snapshot::Memory memory{object, memory_info<std::size_t>(object, CL_MEM_SIZE), opencl::ImageLayout::of(object)};
  if (const auto& image = memory.image) {
    if (!image->format.is_known()) refuse("has an image of an unknown format");
    memory.bytes = size_of(image->format.element()) * static_cast<std::size_t>(image->format.channels());
    for (const std::size_t extent : image->region) memory.bytes *= extent;
  }
  if (memory.bytes > kLargestCapturedFile) refuse("has an argument of more than 200 MB");
  return memory;
}

program::Sampler sampler_of(cl_sampler sampler) {
  const auto ask = [&](cl_sampler_info name) { return opencl::info<cl_uint>(clGetSamplerInfo, sampler, name); };
  return {ask(CL_SAMPLER_NORMALIZED_COORDS) != CL_FALSE, ask(CL_SAMPLER_ADDRESSING_MODE), ask(CL_SAMPLER_FILTER_MODE)};
}

/// The bytes of the buffer that a sub-buffer or an image is a view of.
struct Extent {
  cl_mem root;
  std::size_t first = 0;
  std::size_t size;

  explicit Extent(cl_mem memory) : root(memory), size(memory_info<std::size_t>(memory, CL_MEM_SIZE)) {
    while (auto* parent = memory_info<cl_mem>(root, CL_MEM_ASSOCIATED_MEMOBJECT)) {
      first += memory_info<std::size_t>(root, CL_MEM_OFFSET);
      root = parent;
    }
  }
  [[nodiscard]] bool overlaps(const Extent& other) const {
    return root == other.root && first < other.first + other.size && other.first < first + size;
  }
};

/// Views that are only read may as well be apart.
void refuse_overlaps(const std::vector<Snapshot::Memory>& memories) {
  const auto extents = mapped(memories, [](const Snapshot::Memory& memory) { return Extent(memory.object); });
  for (std::size_t i = 0; i < extents.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if (extents[i].overlaps(extents[j]) && (memories[i].may_change || memories[j].may_change))
        refuse("has arguments that overlap");
    }
  }
}

opencl::Event enqueue_copy(const opencl::Queue& queue, const Snapshot::Memory& memory, const opencl::Memory& target,
                           cl_uint count, const cl_event* wait_for) {
  constexpr std::array<std::size_t, 3> kOrigin{};
  opencl::Event copied;
  const cl_int status = memory.image
                            ? clEnqueueCopyImageToBuffer(queue.get(), memory.object, target.get(), kOrigin.data(),
                                                         memory.image->region.data(), 0, count, wait_for, copied.out())
                            : clEnqueueCopyBuffer(queue.get(), memory.object, target.get(), 0, 0, memory.bytes, count,
                                                  wait_for, copied.out());
  opencl::check(status, "copying an argument");
  return copied;
}

std::vector<cl_event> handles_of(const std::vector<opencl::Event>& events) {
  return mapped(events, [](const opencl::Event& event) { return event.get(); });
}

}  // namespace

Snapshot::Snapshot(cl_command_queue launched_on, std::shared_ptr<const Origin> from, std::string name, Geometry sizes,
                   const KernelSettings& settings)
    : queue(launched_on), origin(std::move(from)), kernel(std::move(name)), geometry(std::move(sizes)) {
  if (!origin->obstacle.empty()) refuse("{}", origin->obstacle);
  if (!origin->kernels.contains(kernel)) refuse("{}", kNotFromSource);
  if (settings.uses_shared_memory) refuse("uses shared virtual memory");
  std::vector<cl_mem> objects;
  for (const Parameter& parameter : origin->kernels.at(kernel)) {
    if (parameter.is_pipe || parameter.type == "queue_t") refuse("has a pipe or a device queue");
    const auto found = settings.arguments.find(static_cast<cl_uint>(arguments.size()));
    if (found == settings.arguments.end()) refuse("has an argument that clSetKernelArg did not set");
    const Setting& setting = found->second;
    Argument& argument = arguments.emplace_back(Argument{Kind::Value, parameter});
    const bool is_memory =
        parameter.space != CL_KERNEL_ARG_ADDRESS_PRIVATE || parameter.access != CL_KERNEL_ARG_ACCESS_NONE;
    if (parameter.space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
      argument.kind = Kind::Local;
      argument.local_bytes = setting.size;
    } else if (parameter.type == "sampler_t") {
      argument.kind = Kind::Sampler;
      argument.sampler = sampler_of(object_in<cl_sampler>(setting));
    } else if (auto* object = is_memory ? object_in<cl_mem>(setting) : nullptr) {
      argument.kind = Kind::Memory;
      argument.memory = intern(objects, object);
      if (argument.memory == memories.size()) memories.push_back(memory_of(object));
      if (parameter.space != CL_KERNEL_ARG_ADDRESS_CONSTANT && parameter.access != CL_KERNEL_ARG_ACCESS_READ_ONLY)
        memories[argument.memory].may_change = true;
    } else if (is_memory) {
      argument.parameter.type = "";
      argument.value = bytes_of(object);
    } else {
      argument.value = setting.bytes.value_or("");
    }
  }
  if (std::ranges::none_of(memories, &Memory::may_change)) refuse("changes nothing");
  refuse_overlaps(memories);
}

std::size_t Snapshot::bytes() const {
  std::size_t total = origin->source.text.size();
  for (const Memory& memory : memories) total += memory.bytes * (memory.may_change ? 2 : 1);
  return total;
}

std::vector<cl_event> Snapshot::copy_before(cl_uint count, const cl_event* wait_for) {
  // In the host's memory, so that the program keeps all of the device's.
  const auto allocate = [&](std::size_t size) {
    return opencl::Memory::make("making room for a copy", clCreateBuffer, queue.context(),
                                cl_mem_flags{CL_MEM_ALLOC_HOST_PTR}, size, nullptr);
  };
  for (Memory& memory : memories) {
    memory.before = allocate(memory.bytes);
    if (memory.may_change) memory.after = allocate(memory.bytes);
  }
  for (const Memory& memory : memories) copies.push_back(enqueue_copy(queue, memory, memory.before, count, wait_for));
  return handles_of(copies);
}

void Snapshot::copy_after(cl_event launch) {
  for (const Memory& memory : memories) {
    if (memory.may_change) copies.push_back(enqueue_copy(queue, memory, memory.after, 1, &launch));
  }
  opencl::check(clEnqueueMarkerWithWaitList(queue.get(), static_cast<cl_uint>(copies.size()), handles_of(copies).data(),
                                            done.out()),
                "copying a result");
}

}  // namespace fusion_cache::layer
