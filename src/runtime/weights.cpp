#include "runtime/weights.hpp"

#include <malloc.h>

#include "base/collections.hpp"
#include "base/fail.hpp"

namespace fusion_cache::runtime {
namespace {

/// Smaller weights are never released.
constexpr std::size_t kLargeBytes = 16 << 10;
constexpr std::size_t kMostTrims = 32;

std::vector<std::uint32_t> tensors_of(const program::Schedule& schedule) {
  std::vector<std::uint32_t> tensors;
  for (const program::Launch& launch : schedule.launches) {
    for (const program::Argument& argument : launch.arguments) {
      if (argument.kind == program::Argument::Kind::Tensor) intern(tensors, argument.index);
    }
  }
  return tensors;
}

}  // namespace

Preparation::Preparation(const store::Plan& plan) {
  for (const store::PlanStep& step : plan.steps) {
    const std::vector<std::uint32_t> tensors = tensors_of(step.schedule);
    if (steps.size() < plan.prepared_steps) {
      steps.push_back({step.kernel, tensors});
      key = hash_of(key, step.kernel, tensors);
      for (const std::uint32_t tensor : tensors) least_tensor = std::min(least_tensor, tensor);
    } else {
      read_later.insert(tensors.begin(), tensors.end());
    }
  }
  key = hash_of(key, std::vector(read_later.begin(), read_later.end()));
}

DeviceWeights::DeviceWeights(const opencl::Queue& queue, const definition::Definition& model)
    : queue_(queue.beside()),
      first_(model.signature().inputs.size() - model.weight_count),
      read_again_(model.read_weights) {
  for (const ir::TensorType& input : std::span(model.signature().inputs).subspan(first_)) {
    // Each leaves the host as it reaches the device.
    const definition::Array array = std::move(model.weights.extract(input.name).mapped());
    views_.push_back({nullptr, array.shape});
    weights_.push_back({input.name, array.bytes.size(), Hash::of(array.bytes), queue_.upload(array.bytes),
                        array.bytes.size() < kLargeBytes || !read_again_});
    bytes_ += array.bytes.size();
  }
  queue_.finish();
}

DeviceWeights::Weight* DeviceWeights::weight_at(std::uint32_t tensor) {
  return tensor >= first_ && tensor - first_ < weights_.size() ? &weights_[tensor - first_] : nullptr;
}

void DeviceWeights::release(Weight& weight) {
  weight.memory = {};
  // A CPU's buffers come from the heap, where a hole is too small for the next weight of its own size.
  if (queue_.device().target.is_cpu && weight.bytes >= bytes_ / kMostTrims) malloc_trim(0);
}

void DeviceWeights::restore_released() {
  const std::map<std::string, definition::Array> arrays = read_again_();
  for (Weight& weight : weights_) {
    if (weight.memory.get() != nullptr) continue;
    if (!arrays.contains(weight.name) || Hash::of(arrays.at(weight.name).bytes) != weight.checksum)
      refuse("this launch needs the weight '{}' again, and the model's file has changed; load the model anew",
             weight.name);
    weight.memory = queue_.upload(arrays.at(weight.name).bytes);
  }
}

std::vector<cl_mem> DeviceWeights::run_steps(const Preparation& preparation, std::span<const opencl::Executable> steps,
                                             const std::vector<ir::Size>& temporaries, opencl::Bindings bindings) {
  const std::size_t first_temporary = bindings.buffers.size();
  const auto fetch = [&](Weight& weight) {
    if (weight.memory.get() == nullptr) restore_released();
    return weight.memory.get();
  };
  for (const std::uint32_t tensor : preparation.read_later) {
    if (Weight* weight = weight_at(tensor)) weight->is_kept = fetch(*weight) != nullptr;
  }
  std::map<std::uint32_t, std::size_t> last_step;
  for (std::size_t i = 0; i < preparation.steps.size(); ++i) {
    for (const std::uint32_t tensor : preparation.steps[i].tensors) last_step[tensor] = i;
  }

  std::vector<Hash> keys;  // of the temporaries so far
  for (std::size_t i = 0; i < preparation.steps.size(); ++i) {
    const auto& [kernel, tensors] = preparation.steps[i];
    Hash key = kernel;
    std::map<Hash, opencl::Memory> made;
    for (const std::uint32_t tensor : tensors) {
      const bool is_result = tensor == first_temporary + keys.size();
      key = is_result                  ? hash_of(key)
            : tensor < first_temporary ? hash_of(key, tensor)
                                       : hash_of(key, keys.at(tensor - first_temporary));
      if (!is_result) continue;
      if (!prepared_.contains(key)) made[key] = queue_.allocate(temporaries.at(keys.size()).evaluate(bindings.symbols));
      keys.push_back(key);
      bindings.buffers.push_back((made.contains(key) ? made : prepared_).at(key).get());
      bindings.offsets.push_back(0);
    }
    if (made.empty()) continue;
    for (const std::uint32_t tensor : tensors) {
      if (Weight* weight = weight_at(tensor)) bindings.buffers[tensor] = fetch(*weight);
    }
    const opencl::Memory scratch = queue_.allocate(steps[i].schedule().scratch_bytes.evaluate(bindings.symbols));
    bindings.scratch = scratch.get();
    opencl::CommandChain chain(queue_, {}, steps[i].commands(), nullptr, nullptr);
    steps[i].twin().enqueue(chain, bindings);
    // Waiting for each step keeps the two forms of one weight at a time.
    queue_.finish();
    prepared_.merge(made);
    for (const std::uint32_t tensor : tensors) {
      if (Weight* weight = weight_at(tensor); weight != nullptr && !weight->is_kept && last_step.at(tensor) == i)
        release(*weight);
    }
  }
  // Reading one weight again brings all the others back too.
  for (Weight& weight : weights_) {
    if (!weight.is_kept && weight.memory.get() != nullptr) release(weight);
  }
  std::vector<cl_mem> buffers =
      mapped(weights_, [](const Weight& weight) { return weight.is_kept ? weight.memory.get() : nullptr; });
  append(buffers, part_of(bindings.buffers, first_temporary, bindings.buffers.size()));
  return buffers;
}

bool DeviceWeights::is_prepared(const Preparation& preparation) const {
  const std::lock_guard lock(mutex_);
  return bound_.contains(preparation.key);
}

void DeviceWeights::prepare(const Preparation& preparation, std::span<const opencl::Executable> steps,
                            const std::vector<ir::Size>& temporaries, const opencl::Bindings& bindings) {
  const std::lock_guard preparing(preparing_);
  if (is_prepared(preparation)) return;
  Bound bound{run_steps(preparation, steps, temporaries, bindings)};
  const std::lock_guard lock(mutex_);
  bound_.emplace(preparation.key, std::move(bound));
}

void DeviceWeights::bind(const Preparation& preparation, opencl::Bindings& bindings) const {
  const std::lock_guard lock(mutex_);
  const auto& [buffers, serial] = bound_.at(preparation.key);
  const auto end_of_weights = buffers.begin() + std::ssize(weights_);
  std::copy(buffers.begin(), end_of_weights, bindings.buffers.data() + first_);
  std::fill_n(bindings.serials.data() + first_, weights_.size(), serial);
  bindings.buffers.insert(bindings.buffers.end(), end_of_weights, buffers.end());
  bindings.offsets.resize(bindings.buffers.size());
  bindings.serials.resize(bindings.buffers.size(), serial);
}

}  // namespace fusion_cache::runtime
