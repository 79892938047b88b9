#include "verify/rig.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/collections.hpp"
#include "verify/comparison.hpp"

namespace fusion_cache::verify {
namespace {

using Tensor = TestCase::Tensor;

/// Lies around each output, to catch a kernel that writes outside it.
constexpr char kGuard = '\x5A';
constexpr std::int64_t kGuardBytes = 256;
constexpr std::size_t kPoisonBlockBytes = 65536;
/// Outputs up to this size are always read whole.
constexpr std::int64_t kSmallBytes = 1 << 20;
constexpr std::size_t kDifferencesJudged = 64;
constexpr std::int64_t kCrossCheckWork = 3'000'000;

/// NaN in every float type, and an integer that is seldom right.
char poison_for(DType type, bool other = false) { return other ? '\x7B' : ir::is_float(type) ? '\xFF' : '\xA5'; }

std::string guard(std::int64_t bytes) { return std::string(static_cast<std::size_t>(bytes), kGuard); }

std::vector<std::size_t> poisoned_elements(std::string_view bytes, DType type, char poison) {
  const std::string element(size_of(type), poison);
  std::vector<std::size_t> found;
  for (std::size_t at = bytes.find(element); at != std::string_view::npos; at = bytes.find(element, at + 1)) {
    if (at % element.size() == 0) found.push_back(at / element.size());
  }
  return found;
}

}  // namespace

Rig::Rig(const opencl::Queue& queue, TestCase test, opencl::Executable* baseline)
    : queue_(queue), test_(std::move(test)) {
  for (const Tensor& tensor : test_.tensors) {
    const std::size_t which = buffers_.size();
    bindings_.buffers.push_back(buffers_.emplace_back(queue.allocate(tensor.bytes() + kGuardBytes)).get());
    bindings_.offsets.push_back(tensor.place.offset);
    if (tensor.image) {
      const auto layout = opencl::ImageLayout::of(*tensor.image, tensor.place.shape);
      bindings_.buffers.back() = images_.try_emplace(which, queue, layout, tensor.is_output).first->second.get();
    }
    tensor.is_output ? outputs_.push_back(which) : fill(which, 0);
  }
  bindings_.symbols = test_.symbols();
  bindings_.scalars = test_.scalars;
  if (baseline == nullptr) return;
  run_afresh(*baseline);
  for (const std::size_t which : outputs_) {
    Tensor& output = test_.tensors[which];
    if (output.expected.empty() && output.is_compared) output.expected = read(which);
  }
}

bool Rig::fits(const opencl::Device& device, const TestCase& test) {
  return test.bytes() < device.memory_bytes / 2 && std::ranges::all_of(test.tensors, [&](const Tensor& tensor) {
           return tensor.bytes() + kGuardBytes <= device.largest_buffer;
         });
}

std::optional<double> Rig::evidence() const {
  std::optional<double> least;
  for (const std::size_t which : outputs_) {
    const Tensor& output = test_.tensors[which];
    if (!output.is_compared) continue;
    const std::string before =
        output.pattern.empty() ? std::string(size_of(output.type), poison_for(output.type)) : output.pattern;
    const std::optional<double> found = output.place.count() == 0 ? 1 : evidence_of_change(output, before);
    if (found) least = std::min(least.value_or(1), *found);
  }
  return least;
}

void Rig::fill(std::size_t which, char poison) {
  const Tensor& tensor = test_.tensors[which];
  cl_mem buffer = buffers_[which].get();
  const std::int64_t width = ir::bytes_of(tensor.type);
  // An input's pattern goes on past its end, so that reading there changes a result.
  queue_.repeat(buffer, tensor.bytes() + kGuardBytes,
                tensor.pattern.empty() ? std::string(kPoisonBlockBytes, poison) : tensor.pattern);
  for (const TestCase::Spike& spike : tensor.spikes)
    queue_.write(buffer, tensor.place.position_of(spike.index) * width, ir::element_bytes(tensor.type, spike.value));
  if (tensor.image) images_.at(which).copy_from(buffer);
  if (!tensor.is_output) return;
  queue_.write(buffer, 0, guard(tensor.place.begin * width));
  queue_.write(buffer, tensor.bytes(), guard(kGuardBytes));
}

void Rig::restore(bool other_poison) {
  // Nothing keeps a hand-written kernel from changing what it calls an input.
  for (std::size_t which = 0; which < buffers_.size(); ++which) {
    const Tensor& tensor = test_.tensors[which];
    if (tensor.is_output || !is_generated()) fill(which, poison_for(tensor.type, other_poison));
  }
}

void Rig::provide_scratch(const opencl::Executable& program, bool poisons) {
  ir::Shape sizes{program.schedule().scratch_bytes};
  append(sizes, program.temporaries());
  scratch_.resize(std::max(scratch_.size(), sizes.size()));
  bindings_.temporaries.clear();
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::int64_t used = std::max<std::int64_t>(sizes[i].evaluate(bindings_.symbols), 0);
    const std::string margin = guard(i == 0 ? 0 : kGuardBytes);
    Scratch& scratch = scratch_[i];
    if (const std::int64_t bytes = used + std::ssize(margin); bytes > scratch.bytes)
      scratch = {queue_.allocate(bytes), bytes};
    if (i > 0) bindings_.temporaries.push_back(scratch.memory.get());
    if (!poisons || scratch.bytes == 0) continue;
    queue_.repeat(scratch.memory.get(), scratch.bytes, std::string(kPoisonBlockBytes, poison_for(DType::F32)));
    queue_.write(scratch.memory.get(), used, margin);
  }
  bindings_.scratch = scratch_[0].memory.get();
}

void Rig::run(opencl::Executable& program, cl_event* first, cl_event* last) {
  opencl::CommandChain chain(queue_, {}, program.commands(), first, last);
  program.enqueue(chain, bindings_);
}

void Rig::run_afresh(opencl::Executable& program, bool other_poison) {
  restore(other_poison);
  provide_scratch(program, true);
  run(program);
  for (const auto& [which, image] : images_) {
    if (test_.tensors[which].is_output) image.copy_to(buffers_[which].get());
  }
}

std::string Rig::read(std::size_t which, std::size_t* stray_bytes) const {
  const Tensor& tensor = test_.tensors[which];
  const Placement& place = tensor.place;
  const std::size_t width = size_of(tensor.type);
  const std::int64_t first_byte = place.begin * ir::bytes_of(tensor.type);
  std::string memory = queue_.read(buffers_[which].get(), first_byte, tensor.bytes() - first_byte);
  if (place.is_contiguous) return memory;
  std::string elements;
  for (std::int64_t index = 0, count = place.count(); index < count; ++index) {
    char* element = &memory[static_cast<std::size_t>(place.position_of(index) - place.begin) * width];
    elements.append(element, width);
    std::fill_n(element, width, poison_for(tensor.type));
  }
  if (stray_bytes != nullptr)
    *stray_bytes = memory.size() - static_cast<std::size_t>(std::ranges::count(memory, poison_for(tensor.type)));
  return elements;
}

std::optional<std::string> Rig::check_margins(std::size_t which) const {
  const Tensor& output = test_.tensors[which];
  const std::int64_t before = output.place.begin * ir::bytes_of(output.type);
  if (queue_.read(buffers_[which].get(), 0, before) != guard(before))
    return fmt::format("it writes before the start of {}", output.name);
  if (queue_.read(buffers_[which].get(), output.bytes(), kGuardBytes) != guard(kGuardBytes))
    return fmt::format("it writes past the end of {}", output.name);
  return std::nullopt;
}

std::optional<std::string> Rig::check_temporaries(const opencl::Executable& program) const {
  for (std::size_t i = 0; i < program.temporaries().size(); ++i) {
    const std::int64_t end = program.temporaries()[i].evaluate(bindings_.symbols);
    if (queue_.read(bindings_.temporaries[i], end, kGuardBytes) != guard(kGuardBytes))
      return fmt::format("it writes past the end of temporary {}", i + 1);
  }
  return std::nullopt;
}

std::optional<std::string> Rig::check_samples(std::size_t which) const {
  const Tensor& output = test_.tensors[which];
  const std::int64_t width = ir::bytes_of(output.type);
  for (const auto& [first, values] : output.samples) {
    std::vector<std::int64_t> positions;
    while (positions.size() < values.size())
      positions.push_back(output.place.position_of(first + std::ssize(positions)));
    const auto [low, high] = std::ranges::minmax(positions);
    const bool is_compact = (high - low) * width < kSmallBytes;
    std::string bytes = is_compact ? queue_.read(buffers_[which].get(), low * width, (high - low + 1) * width) : "";
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!is_compact) bytes = queue_.read(buffers_[which].get(), positions[i] * width, width);
      const char* actual = bytes.data() + (is_compact ? (positions[i] - low) * width : 0);
      if (auto fault = compare_element(output, first + static_cast<std::int64_t>(i), actual, values[i])) return fault;
    }
  }
  return std::nullopt;
}

std::optional<std::string> Rig::check_all_written(opencl::Executable& program, bool reads_all) {
  std::map<std::size_t, std::vector<std::size_t>> suspects;
  for (const std::size_t which : outputs_) {
    const Tensor& output = test_.tensors[which];
    if (!reads_all && output.bytes() > kSmallBytes) continue;
    std::size_t stray_bytes = 0;
    auto poisoned = poisoned_elements(read(which, &stray_bytes), output.type, poison_for(output.type));
    if (stray_bytes > 0) return fmt::format("it writes between the elements of {}", output.name);
    if (!poisoned.empty()) suspects[which] = std::move(poisoned);
  }
  if (suspects.empty()) return std::nullopt;
  // The poison may be the right answer. An element that keeps another poison too was not written.
  run_afresh(program, true);
  for (const auto& [which, elements] : suspects) {
    const Tensor& output = test_.tensors[which];
    for (const std::size_t index : poisoned_elements(read(which), output.type, poison_for(output.type, true))) {
      if (std::ranges::binary_search(elements, index))
        return fmt::format("it does not write {}[{}]", output.name, index);
    }
  }
  return std::nullopt;
}

std::optional<std::string> Rig::check(opencl::Executable& program, bool reads_all) {
  run_afresh(program);
  for (const std::size_t which : outputs_) {
    const Tensor& output = test_.tensors[which];
    std::optional<std::string> fault = check_margins(which);
    if (!fault) fault = check_samples(which);
    if (!fault && !output.expected.empty()) fault = compare_with_expected(output, read(which), test_.tolerance);
    if (fault) return fault;
  }
  if (auto fault = check_temporaries(program)) return fault;
  return is_generated() ? check_all_written(program, reads_all) : std::nullopt;
}

std::optional<std::string> Rig::cross_check(opencl::Executable& program, opencl::Executable& peer) {
  if (!is_generated()) return std::nullopt;
  run_afresh(peer);
  std::vector<std::string> theirs;
  theirs.reserve(outputs_.size());
  for (const std::size_t which : outputs_) theirs.push_back(read(which));
  run_afresh(program);

  const ir::Descriptor kernel = ir::Descriptor::decoded(test_.descriptor);
  reference::Evaluator evaluator = test_.evaluator(kernel);
  for (std::size_t number = 0; number < outputs_.size(); ++number) {
    const Tensor& output = test_.tensors[outputs_[number]];
    // Its first and last element are always among the samples.
    if (output.place.count() <= 2) continue;
    const std::string ours = read(outputs_[number]);
    const std::int64_t limit = evaluator.work() + kCrossCheckWork;
    for (const std::int64_t index : greatest_differences(output.type, ours, theirs[number], kDifferencesJudged)) {
      const char* actual = &ours[static_cast<std::size_t>(index) * size_of(output.type)];
      if (auto fault = compare_element(output, index, actual, evaluator.output(number, index))) return fault;
      if (evaluator.work() > limit) break;
    }
  }
  return std::nullopt;
}

double Rig::time(opencl::Executable& program, const opencl::CacheFlusher& flusher, const opencl::Timer& timer) {
  // A generated kernel never reads its outputs.
  if (!is_generated()) restore();
  provide_scratch(program, false);
  flusher.flush();
  return timer.time([&](cl_event* first, cl_event* last) { run(program, first, last); });
}

}  // namespace fusion_cache::verify
