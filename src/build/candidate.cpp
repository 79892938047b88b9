#include "build/candidate.hpp"

#include "base/archive.hpp"
#include "definition/includes.hpp"
#include "opencl/clblast.hpp"

namespace fusion_cache::build {
namespace {

program::Source sealed(const program::Source& source) {
  return definition::with_unread_includes_refused(source).value_or(source);
}

}  // namespace

opencl::ProgramHandle compile(const opencl::Context& context, const program::Source& source) {
  return opencl::build_from_source(context, sealed(source));
}

Compiled::Compiled(const opencl::Context& context, const program::Source& source,
                   const std::optional<opencl::Binary>& binary) {
  if (!context.device().is_nvidia()) {
    program = binary ? opencl::build_from_binary(context, *binary) : compile(context, source);
    return;
  }
  ptx = binary ? *binary : opencl::compile_to_ptx(context, sealed(source));
  try {
    cubin = opencl::finish_ptx(context.device(), *ptx, source.options);
    program = opencl::build_from_binary(context, *cubin);
  } catch (const Error& error) {
    cubin_fault = error.what();
    cubin.reset();
    program = opencl::build_from_binary(context, *ptx);
  }
}

Candidate::Candidate(const opencl::Queue& queue, Compiled compiled, const program::Program& program,
                     std::span<const std::int64_t> symbols)
    : queue_(&queue),
      compiled_(std::move(compiled)),
      built_(compiled_.program, program.schedule, hash_of(program.source)),
      awaits_launch_(queue.device().target.needs_dry_run && !built_.dry_run(queue, symbols)) {
  if (program.schedule.gemm && !queue.device().target.is_cpu) opencl::compile_gemm(queue, *program.schedule.gemm);
}

std::string Candidate::warning() const {
  return compiled_.cubin_fault.empty() ? "" : "only PTX is stored: " + compiled_.cubin_fault;
}

std::vector<opencl::Binary> Candidate::finish(verify::Rig* rig) {
  if (rig != nullptr && awaits_launch_) rig->check(built_);
  const opencl::Binary binary = compiled_.ptx ? *compiled_.ptx : opencl::driver_binary(*queue_, built_.program());
  if (rig == nullptr) return {binary};
  if (compiled_.cubin) {
    const std::optional<std::string> fault = rig->check(built_);
    if (!fault) return {binary, *compiled_.cubin};
    compiled_.cubin_fault = *fault;
    compiled_.cubin.reset();
  }
  reloaded_ = opencl::Executable(opencl::build_from_binary(*queue_, binary), built_.schedule());
  if (const auto fault = rig->check(executable()))
    fail(ErrorKind::Tuning, "from its {} binary, {}", binary.needs.format_name(), *fault);
  return {binary};
}

}  // namespace fusion_cache::build
