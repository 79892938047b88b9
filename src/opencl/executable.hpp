#pragma once

#include <span>

#include "base/hash.hpp"
#include "fusion_cache/error.hpp"
#include "ir/number.hpp"
#include "opencl/queue.hpp"
#include "program/program.hpp"

namespace fusion_cache::opencl {

/// What a schedule's arguments refer to.
struct Bindings {
  std::vector<std::int64_t> symbols;
  std::vector<cl_mem> buffers;
  std::vector<std::int64_t> offsets;
  std::vector<ir::Number> scalars;
  cl_mem scratch = nullptr;
  /// For the first buffers. A new buffer may have the handle of a released one, but never its serial number too. 0 is
  /// for one of the caller's, of which that is not known.
  std::vector<std::uint64_t> serials = {};
  /// See `Executable::temporaries`.
  std::vector<cl_mem> temporaries = {};
};

std::uint64_t next_serial();

/// The driver would not take a kernel's launch.
class LaunchError : public Error {
 public:
  LaunchError(const std::string& message, std::int64_t limit) : Error(ErrorKind::Device, message), group_limit(limit) {}

  /// The most work-items that a group of this kernel can have, where the launch had more; else 0.
  std::int64_t group_limit;
};

/// Orders a run of commands, and keeps the events that were asked for and no others.
class CommandChain {
 public:
  /// `commands` is how many will be enqueued.
  CommandChain(const Queue& queue, std::span<const cl_event> wait_for, std::size_t commands, cl_event* first,
               cl_event* last)
      : queue_(queue), wait_for_(wait_for), left_(commands), first_(first), last_(last) {}

  [[nodiscard]] const Queue& queue() const { return queue_; }

  /// Calls `enqueue(count, wait_list, event)`.
  template <class Enqueue>
  void add(const Enqueue& enqueue) {
    --left_;
    const bool needs_event =
        first_ != nullptr || all_ != nullptr || (left_ == 0 ? last_ != nullptr : !queue_.is_in_order());
    cl_event event = nullptr;
    check(enqueue(static_cast<cl_uint>(wait_for_.size()), wait_for_.empty() ? nullptr : wait_for_.data(),
                  needs_event ? &event : nullptr),
          "launching a kernel");
    wait_for_ = {};
    if (needs_event) keep(event);
  }
  /// A command that does nothing.
  void add_marker();
  /// From now on, each command's event is also added to these, unless they are null.
  void collect(std::vector<Event>* events) { all_ = events; }

 private:
  void keep(cl_event event);

  const Queue& queue_;
  std::span<const cl_event> wait_for_;
  std::size_t left_;
  cl_event* first_;
  cl_event* last_;
  std::vector<Event>* all_ = nullptr;
  Event previous_;
  cl_event previous_handle_ = nullptr;
};

/// A built program, ready for the launches of a schedule. One thread at a time may use it.
class Executable {
 public:
  /// With the hash of the schedule's `source`, the program may also be a pack that holds it.
  Executable(ProgramHandle program, program::Schedule schedule, const std::optional<Hash>& source = {});
  /// The same kernels, for another thread.
  [[nodiscard]] Executable twin() const { return {program_, schedule_}; }

  [[nodiscard]] cl_program program() const { return program_.get(); }
  [[nodiscard]] const program::Schedule& schedule() const { return schedule_; }
  [[nodiscard]] std::size_t commands() const { return kernels_.size() + (schedule_.gemm ? 2 : 0); }
  /// The bytes of each buffer that its launches pass on, and that the bindings must have.
  [[nodiscard]] const std::vector<ir::Size>& temporaries() const { return temporaries_; }

  void enqueue(CommandChain& chain, const Bindings& bindings);
  /// Makes a driver that compiles at launch do so now. False where the kernels have no dry run.
  bool dry_run(const Queue& queue, std::span<const std::int64_t> symbols);

 private:
  struct Setting {
    std::uint64_t bits = 0;  // a number, or a buffer's serial number
    cl_mem buffer = nullptr;
    bool operator==(const Setting&) const = default;
  };
  struct Kernel {
    KernelHandle handle;
    std::vector<std::optional<Setting>> settings;  // what each argument was last set to
    Memory counters = {};
    std::vector<SamplerHandle> samplers = {};
  };

  static void set_arguments(const Queue& queue, Kernel& kernel, const program::Launch& launch, const Bindings& bindings,
                            bool dry);
  void enqueue(CommandChain& chain, const Bindings& bindings, bool dry);

  ProgramHandle program_;
  program::Schedule schedule_;
  std::vector<Kernel> kernels_;
  std::vector<ir::Size> temporaries_;
};

}  // namespace fusion_cache::opencl
