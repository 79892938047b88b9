#include "build/candidate.hpp"

#include "base/fail.hpp"
#include "opencl/clblast.hpp"

namespace fusion_cache::build {

Candidate::Candidate(const opencl::Queue& queue, opencl::ProgramHandle built, const program::Program& program,
                     std::span<const std::int64_t> symbols)
    : queue_(&queue),
      built_(std::move(built), program.schedule),
      awaits_launch_(queue.device().target.needs_dry_run && !built_.dry_run(queue, symbols)) {
  if (program.schedule.gemm && !queue.device().target.is_cpu) opencl::compile_gemm(queue, *program.schedule.gemm);
  if (!queue.device().is_nvidia()) return;
  try {
    cubin_ = opencl::finish_ptx(queue.device(), opencl::driver_binary(queue, built_.program()), program.source.options);
    load(*cubin_);
  } catch (const Error& error) {
    drop_cubin(error.what());
  }
}

void Candidate::load(const opencl::Binary& binary) {
  finished_ = opencl::Executable(opencl::build_from_binary(*queue_, binary), built_.schedule());
}

void Candidate::drop_cubin(const std::string& cause) {
  warning_ = "only PTX is stored: " + cause;
  cubin_.reset();
  finished_.reset();
}

std::vector<opencl::Binary> Candidate::finish(verify::Rig* rig) {
  if (rig != nullptr && awaits_launch_) rig->check(built_);
  opencl::Binary binary = opencl::driver_binary(*queue_, built_.program());
  if (rig == nullptr) {
    finished_.reset();
    return {binary};
  }
  if (cubin_) {
    const std::optional<std::string> fault = rig->check(executable());
    if (!fault) return {binary, *cubin_};
    drop_cubin(*fault);
  }
  load(binary);
  if (const auto fault = rig->check(executable()))
    fail(ErrorKind::Tuning, "from its {} binary, {}", binary.needs.format_name(), *fault);
  return {binary};
}

}  // namespace fusion_cache::build
