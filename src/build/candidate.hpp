#pragma once

#include "opencl/machine_code.hpp"
#include "verify/rig.hpp"

namespace fusion_cache::build {

/// A program on its way to being stored.
class Candidate {
 public:
  /// `built` is from `program`'s source or from its PTX. `symbols` are those of a launch.
  Candidate(const opencl::Queue& queue, opencl::ProgramHandle built, const program::Program& program,
            std::span<const std::int64_t> symbols);

  /// Its most finished form so far. On NVIDIA that is the cubin, whose speed can be far from that of the same source.
  opencl::Executable& executable() { return finished_ ? *finished_ : built_; }

  /// The binaries to store. With a rig, the most finished one is loaded and checked: a cubin that fails is left out,
  /// and any other failure is an error. Without one, there is no cubin.
  std::vector<opencl::Binary> finish(verify::Rig* rig);
  /// Why there is no cubin, where there should be.
  [[nodiscard]] const std::string& warning() const { return warning_; }

 private:
  void load(const opencl::Binary& binary);
  void drop_cubin(const std::string& cause);

  const opencl::Queue* queue_;
  opencl::Executable built_;
  std::optional<opencl::Executable> finished_;
  std::optional<opencl::Binary> cubin_;
  bool awaits_launch_;  // by which the driver would finish compiling it
  std::string warning_;
};

}  // namespace fusion_cache::build
