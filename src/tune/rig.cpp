#include "tune/rig.hpp"

#include <cstring>

#include "base/fail.hpp"
#include "base/statistics.hpp"

namespace fusion_cache::tune {
namespace {

/// Reads as NaN in every float type.
constexpr char kPoison = '\xFF';
/// Follows each output, to catch a kernel that writes past the end.
constexpr std::int64_t kGuardBytes = 256;
std::string guard() { return std::string(kGuardBytes, '\x5A'); }

std::string describe(const Workload::Buffer& buffer, std::int64_t index, ir::Number actual, ir::Number expected) {
  return fmt::format("{}[{}] is {}, and should be {}", buffer.name, index, to_string(actual, buffer.type),
                     to_string(expected, buffer.type));
}

/// The upper quartile of the finite magnitudes, from a sample.
double typical_magnitude(const Workload::Buffer& buffer) {
  const std::size_t width = size_of(buffer.type);
  std::vector<double> magnitudes;
  for (std::size_t at = 0; at < buffer.expected.size(); at += (buffer.expected.size() / width / 1000 | 1U) * width) {
    const double value = ir::load_element(&buffer.expected[at], buffer.type).as_double(buffer.type);
    if (std::isfinite(value)) magnitudes.push_back(std::abs(value));
  }
  return quantile(magnitudes, 0.75);
}

std::optional<std::string> compare(const Workload::Buffer& buffer, const std::string& actual, double tolerance) {
  if (actual == buffer.expected) return std::nullopt;
  const std::size_t width = size_of(buffer.type);
  const double typical = typical_magnitude(buffer);
  for (std::size_t at = 0, wanted = 0; at < actual.size();
       at += width, wanted = wanted + width == buffer.expected.size() ? 0 : wanted + width) {
    reference::Estimate expected{ir::load_element(&buffer.expected[wanted], buffer.type)};
    if (ir::is_float(buffer.type) && std::isfinite(expected.value.real()))
      expected.error = tolerance * (std::abs(expected.value.real()) + typical);
    const ir::Number found = ir::load_element(&actual[at], buffer.type);
    if (!agrees(found, expected, buffer.type))
      return describe(buffer, static_cast<std::int64_t>(at / width), found, expected.value);
  }
  return std::nullopt;
}

}  // namespace

Rig::Rig(const opencl::Queue& queue, Workload workload) : queue_(queue), workload_(std::move(workload)) {
  for (const Workload::Buffer& buffer : workload_.buffers) {
    cl_mem memory = buffers_.emplace_back(queue.allocate(buffer.bytes() + kGuardBytes)).get();
    if (!buffer.is_output) queue.repeat(memory, buffer.bytes(), buffer.pattern);
    bindings_.buffers.push_back(memory);
  }
  bindings_.symbols = workload_.symbols;
  bindings_.offsets.resize(buffers_.size());
  bindings_.scalars = workload_.scalars;
  if (workload_.baseline) adopt_baseline();
}

bool Rig::fits(const opencl::Device& device, const Workload& workload) {
  return workload.bytes() < device.memory_bytes / 2 &&
         std::ranges::all_of(workload.buffers, [&](const Workload::Buffer& buffer) {
           return buffer.bytes() + kGuardBytes <= device.largest_buffer;
         });
}

void Rig::adopt_baseline() {
  opencl::Executable baseline(opencl::build_from_source(queue_, workload_.baseline->source),
                              workload_.baseline->schedule);
  reset_outputs();
  run(baseline);
  bool wrote = false;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    Workload::Buffer& buffer = workload_.buffers[i];
    if (!buffer.is_output) continue;
    if (buffer.expected.empty()) buffer.expected = queue_.read(buffers_[i].get(), 0, buffer.bytes());
    wrote = wrote || buffer.expected.empty();
    const std::string before = buffer.pattern.empty() ? std::string(1, kPoison) : buffer.pattern;
    for (std::size_t at = 0; at < buffer.expected.size() && !wrote; ++at)
      wrote = buffer.expected[at] != before[at % before.size()];
  }
  if (!wrote) fail(ErrorKind::Tuning, "the reference changes no output, so nothing can be checked against it");
}

void Rig::reset_outputs() {
  static const std::string kPoisonBlock(65536, kPoison);
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const Workload::Buffer& buffer = workload_.buffers[i];
    if (!buffer.is_output) continue;
    queue_.repeat(buffers_[i].get(), buffer.bytes(), buffer.pattern.empty() ? kPoisonBlock : buffer.pattern);
    queue_.write(buffers_[i].get(), buffer.bytes(), guard());
  }
}

void Rig::run(opencl::Executable& program, cl_event* first, cl_event* last) {
  if (const std::int64_t bytes = program.schedule().scratch_bytes.evaluate(bindings_.symbols); bytes > scratch_bytes_) {
    scratch_ = queue_.allocate(bytes);
    scratch_bytes_ = bytes;
    bindings_.scratch = scratch_.get();
  }
  opencl::CommandChain sequence(queue_, {}, program.commands(), first, last);
  program.enqueue(sequence, bindings_);
}

std::optional<std::string> Rig::check_buffer(std::size_t which) const {
  const Workload::Buffer& buffer = workload_.buffers[which];
  cl_mem memory = buffers_[which].get();
  if (queue_.read(memory, buffer.bytes(), kGuardBytes) != guard())
    return fmt::format("it writes past the end of {}", buffer.name);
  const std::int64_t width = ir::bytes_of(buffer.type);
  for (const auto& [first, values] : buffer.samples) {
    const std::string bytes = queue_.read(memory, first * width, std::ssize(values) * width);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const ir::Number actual = ir::load_element(&bytes[i * size_of(buffer.type)], buffer.type);
      if (!agrees(actual, values[i], buffer.type))
        return describe(buffer, first + static_cast<std::int64_t>(i), actual, values[i].value);
    }
  }
  return buffer.expected.empty() ? std::nullopt
                                 : compare(buffer, queue_.read(memory, 0, buffer.bytes()), workload_.tolerance);
}

std::optional<std::string> Rig::check(opencl::Executable& program) {
  reset_outputs();
  // What the last candidate left in scratch memory must not help this one.
  if (scratch_bytes_ > 0) queue_.repeat(scratch_.get(), scratch_bytes_, std::string(65536, kPoison));
  run(program);
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (auto fault = workload_.buffers[i].is_output ? check_buffer(i) : std::nullopt) return fault;
  }
  return std::nullopt;
}

double Rig::time(opencl::Executable& program, const opencl::CacheFlusher& flusher) {
  opencl::Event first;
  opencl::Event last;
  flusher.flush();
  run(program, first.out(), last.out());
  return opencl::elapsed_ns(first.get(), last.get());
}

}  // namespace fusion_cache::tune
