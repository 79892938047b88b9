#include "layer/programs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "layer/journal.hpp"

namespace fusion_cache::layer {
namespace {

/// A program whose launches all differ would otherwise be stored again and again.
constexpr std::size_t kMostLaunches = 256;
/// PoCL compiles apart for grids from this width on.
constexpr std::size_t kWideGrid = 65535;

template <class T>
T property(cl_program program, cl_program_info name) {
  return opencl::info<T>(clGetProgramInfo, program, name);
}

bool has_ended(const opencl::Event& event) {
  return opencl::info<cl_int>(clGetEventInfo, event.get(), cl_event_info{CL_EVENT_COMMAND_EXECUTION_STATUS}) <=
         CL_COMPLETE;
}

}  // namespace

void note(std::string_view event, std::string_view reason) {
  const int file = open(environment(kJournalVariable).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  const std::string line = fmt::format("{}\t{}\n", event, reason);
  [[maybe_unused]] const ssize_t written = write(file, line.data(), line.size());
  close(file);
}

store::Catalog& Programs::catalog() {
  std::call_once(catalog_once_, [&] {
    std::vector<std::string> paths = split(environment("FUSION_CACHE_SHIPPED"), ':');
    std::erase(paths, "");
    catalog_.emplace(store::default_cache_path(), std::vector<store::Shipped>(paths.begin(), paths.end()),
                     store::print_warning);
  });
  return *catalog_;
}

void Programs::add(cl_program program, std::string text) {
  const std::lock_guard lock(mutex_);
  programs_[program] = {std::move(text)};
}

void Programs::retain(cl_program program) {
  const std::lock_guard lock(mutex_);
  if (const auto found = programs_.find(program); found != programs_.end()) ++found->second.references;
}

void Programs::release(cl_program program) {
  decltype(programs_)::node_type ended;
  const std::lock_guard lock(mutex_);
  if (const auto found = programs_.find(program); found != programs_.end() && --found->second.references == 0)
    ended = programs_.extract(found);
}

cl_int Programs::build(cl_program program, const std::string& options, const std::function<cl_int()>& compile) {
  std::shared_ptr<Program::Build> build;
  std::optional<std::string> text;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = programs_.find(program); found != programs_.end()) {
      if (found->second.kernels > 0) return CL_INVALID_OPERATION;
      text = found->second.text;
      build = std::move(found->second.build);
    }
  }
  const auto pass = [&](std::string_view reason) {
    note(kPassed, reason);
    return compile();
  };
  if (!text || options.ends_with(opencl::kOwnBuildOption)) return compile();
  if (property<cl_uint>(program, CL_PROGRAM_NUM_DEVICES) != 1) return pass("is for several devices");
  if (catalog().is_inherited()) return pass("is built after a fork");

  const opencl::Context context(opencl::Device::describe(property<cl_device_id>(program, CL_PROGRAM_DEVICES)),
                                opencl::ContextHandle::share(property<cl_context>(program, CL_PROGRAM_CONTEXT)));
  if (context.device().target.needs_dry_run) watches_launches_ = true;
  build = std::make_shared<Program::Build>(
      Program::Build{runtime::PlainSource({*text, options}, context, catalog()), options});
  if (!build->source.obstacle().empty()) return pass(build->source.obstacle());

  if (std::optional<runtime::LoadedBinary> loaded = build->source.load(remote_)) {
    note(kHit, loaded->record.binary.needs.format_name());
    build->stand_in = loaded->program;
    build->binary = loaded->record.binary.needs.format == opencl::Format::Cubin
                        ? build->source.driver_binary()
                        : std::move(loaded->record.binary.bytes);
    build->log = loaded->record.build_log;
    build->kernel_names = loaded->record.kernel_names;
    build->stored_launches = {loaded->record.launches.begin(), loaded->record.launches.end()};
    catalog().record_uses();
  } else {
    const std::string reason = build->source.miss_reason();
    const cl_int status = compile();
    if (status == CL_SUCCESS) build->source.look_for_unread_files();
    const std::string& obstacle = build->source.obstacle();
    obstacle.empty() ? note(kMiss, reason) : note(kPassed, obstacle);
    if (status != CL_SUCCESS || !obstacle.empty()) return status;
    build->source.store(program);
  }
  const std::lock_guard lock(mutex_);
  programs_.at(program).build = build;
  return CL_SUCCESS;
}

std::shared_ptr<const Program::Build> Programs::served(cl_program program) {
  const std::lock_guard lock(mutex_);
  const auto found = programs_.find(program);
  if (found == programs_.end() || !found->second.build) return nullptr;
  return found->second.build->stand_in.get() != nullptr ? found->second.build : nullptr;
}

void Programs::add(cl_kernel kernel, cl_program program) {
  const Hash name =
      Hash::of(opencl::info<std::string>(clGetKernelInfo, kernel, cl_kernel_info{CL_KERNEL_FUNCTION_NAME}));
  {
    const std::lock_guard lock(mutex_);
    const auto found = programs_.find(program);
    if (found == programs_.end()) return;
    kernels_[kernel] = {program, name};
    ++found->second.references;
    ++found->second.kernels;
  }
  clRetainProgram(program);
}

void Programs::retain(cl_kernel kernel) {
  const std::lock_guard lock(mutex_);
  if (const auto found = kernels_.find(kernel); found != kernels_.end()) ++found->second.references;
}

cl_program Programs::release(cl_kernel kernel) {
  const std::lock_guard lock(mutex_);
  const auto found = kernels_.find(kernel);
  if (found == kernels_.end() || --found->second.references > 0) return nullptr;
  cl_program program = kernels_.extract(found).mapped().program;
  --programs_.at(program).kernels;
  return program;
}

cl_program Programs::program_of(cl_kernel kernel) {
  const std::lock_guard lock(mutex_);
  const auto found = kernels_.find(kernel);
  return found == kernels_.end() ? nullptr : found->second.program;
}

std::shared_ptr<Program::Build> Programs::build_of(cl_kernel kernel) {
  const auto found = kernels_.find(kernel);
  return found == kernels_.end() ? nullptr : programs_.at(found->second.program).build;
}

std::optional<Hash> Programs::new_launch(cl_kernel kernel, std::span<const std::size_t> offset,
                                         std::span<const std::size_t> global, std::span<const std::size_t> local) {
  if (!watches_launches_) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Program::Build> build = build_of(kernel);
  if (!build || !build->source.context().device().target.needs_dry_run) return std::nullopt;
  Hash signature = kernels_.at(kernel).name;
  const auto mix = [&](std::size_t value) { signature.low = scramble(signature.low + value); };
  // Without a local size, the driver works one out from the global size.
  mix(local.size());
  for (const std::size_t extent : local.empty() ? global : local) mix(extent);
  mix(std::ranges::any_of(offset, [](std::size_t first) { return first != 0; }) ? 1 : 0);
  mix(std::ranges::any_of(global, [](std::size_t extent) { return extent >= kWideGrid; }) ? 1 : 0);
  const bool is_known = build->stored_launches.contains(signature) || build->new_launches.contains(signature);
  return is_known || build->stored_launches.size() >= kMostLaunches ? std::nullopt : std::optional(signature);
}

void Programs::await_launch(cl_kernel kernel, const Hash& signature, const opencl::Event& done) {
  note(kNewLaunch);
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Program::Build> build = build_of(kernel);
  build->new_launches.emplace(signature, done);
  awaiting_.insert(build);
  is_awaiting_ = true;
}

void Programs::store_launches() {
  if (!is_awaiting_ || catalog().is_inherited()) return;
  const std::lock_guard storing(storing_);
  std::unique_lock lock(mutex_);
  for (const std::shared_ptr<Program::Build>& build : std::vector(awaiting_.begin(), awaiting_.end())) {
    std::map<Hash, opencl::Event> ended = build->new_launches;
    lock.unlock();
    std::erase_if(ended, [](const auto& launch) { return !has_ended(launch.second); });
    lock.lock();
    for (const auto& [signature, done] : ended) {
      build->stored_launches.insert(signature);
      build->new_launches.erase(signature);
    }
    if (build->new_launches.empty()) awaiting_.erase(build);
    const std::vector<Hash> launches(build->stored_launches.begin(), build->stored_launches.end());
    lock.unlock();
    if (!ended.empty()) build->source.store_launches(launches);
    lock.lock();
  }
  is_awaiting_ = !awaiting_.empty();
}

}  // namespace fusion_cache::layer
