#pragma once

#include "opencl/machine_code.hpp"
#include "verify/rig.hpp"

namespace fusion_cache::build {

/// Builds self-contained source, and lets the driver read no file for it.
opencl::ProgramHandle compile(const opencl::Context& context, const program::Source& source);

/// What the driver has made of a source, in the most finished form so far. On NVIDIA that is the cubin, whose speed can
/// be far from that of the same source.
struct Compiled {
  /// From `binary`, if there is one.
  Compiled(const opencl::Context& context, const program::Source& source, const std::optional<opencl::Binary>& binary);

  opencl::ProgramHandle program;
  std::optional<opencl::Binary> ptx;
  std::optional<opencl::Binary> cubin;
  std::string cubin_fault;  ///< why there is none, where there should be
};

/// A program on its way to being stored.
class Candidate {
 public:
  /// `compiled` is of `program`'s source, or of a pack that holds it. `symbols` are those of a launch.
  Candidate(const opencl::Queue& queue, Compiled compiled, const program::Program& program,
            std::span<const std::int64_t> symbols);

  opencl::Executable& executable() { return reloaded_ ? *reloaded_ : built_; }
  [[nodiscard]] const Compiled& compiled() const { return compiled_; }

  /// The binaries to store. With a rig, the most finished one is loaded and checked: a cubin that fails is left out,
  /// and any other failure is an error. Without one, there is no cubin.
  std::vector<opencl::Binary> finish(verify::Rig* rig);
  [[nodiscard]] std::string warning() const;

 private:
  const opencl::Queue* queue_;
  Compiled compiled_;
  opencl::Executable built_;
  std::optional<opencl::Executable> reloaded_;
  bool awaits_launch_;  // by which the driver would finish compiling it
};

}  // namespace fusion_cache::build
