#pragma once

#include <map>

#include "opencl/executable.hpp"
#include "opencl/image.hpp"
#include "opencl/timer.hpp"
#include "verify/test_case.hpp"

namespace fusion_cache::verify {

/// A test case on the device, on which programs are checked and timed. Each run starts from the same data.
class Rig {
 public:
  /// The queue must be in order, have profiling, and outlive the rig. `baseline` is the test's, built.
  Rig(const opencl::Queue& queue, TestCase test, opencl::Executable* baseline = nullptr);

  /// Whether the device has room for the test.
  static bool fits(const opencl::Device& device, const TestCase& test);

  /// Of the answers that a baseline or a callback gave. Nothing where they leave every output as it was.
  [[nodiscard]] std::optional<double> evidence() const;

  /// Runs the program, and gives the first thing that is wrong with its results. Large outputs of a generated kernel
  /// are only sampled, unless `reads_all`; then every element must be written, and no gap between them.
  std::optional<std::string> check(opencl::Executable& program, bool reads_all = false);
  /// Runs two programs of a generated kernel, and asks the evaluator about the elements where they differ most. That
  /// finds a fault of `program` wherever it is, unless `peer` shares it.
  std::optional<std::string> cross_check(opencl::Executable& program, opencl::Executable& peer);
  /// One run's time in nanoseconds.
  double time(opencl::Executable& program, const opencl::CacheFlusher& flusher, const opencl::Timer& timer);

 private:
  /// It grows to what programs need.
  struct Scratch {
    opencl::Memory memory;
    std::int64_t bytes = 0;
  };

  [[nodiscard]] bool is_generated() const { return !test_.descriptor.empty(); }
  void fill(std::size_t which, char poison);
  void restore(bool other_poison = false);
  /// What the last program left there must not help this one. A timed run has been checked already.
  void provide_scratch(const opencl::Executable& program, bool poisons);
  void run(opencl::Executable& program, cl_event* first = nullptr, cl_event* last = nullptr);
  void run_afresh(opencl::Executable& program, bool other_poison = false);
  /// In row-major order. Counts the bytes between the elements that are not poison.
  std::string read(std::size_t which, std::size_t* stray_bytes = nullptr) const;
  [[nodiscard]] std::optional<std::string> check_margins(std::size_t which) const;
  [[nodiscard]] std::optional<std::string> check_temporaries(const opencl::Executable& program) const;
  [[nodiscard]] std::optional<std::string> check_samples(std::size_t which) const;
  std::optional<std::string> check_all_written(opencl::Executable& program, bool reads_all);

  const opencl::Queue& queue_;
  TestCase test_;
  std::vector<std::size_t> outputs_;
  std::vector<opencl::Memory> buffers_;
  std::map<std::size_t, opencl::Image> images_;  // for these tensors, the buffer only carries the pixels
  std::vector<Scratch> scratch_;                 // the schedule's own, and then its temporaries
  opencl::Bindings bindings_;
};

}  // namespace fusion_cache::verify
