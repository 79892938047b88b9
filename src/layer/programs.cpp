#include "layer/programs.hpp"

#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "layer/chores.hpp"
#include "layer/journal.hpp"

namespace fusion_cache::layer {
namespace {

bool covers(const Devices& all, const Devices& some) {
  return std::ranges::all_of(some, [&](cl_device_id device) { return contains(all, device); });
}

}  // namespace

Programs& Programs::all() {
  static auto* const kPrograms = new Programs;
  return *kPrograms;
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

Build::Lookup Programs::look_up(Build& build) {
  if (build.compiles_at_launch()) watches_launches_ = true;
  Build::Lookup lookup = build.load(is_in_callback ? nullptr : &remote_);
  if (!lookup.is_hit) return lookup;
  note(kHit, lookup.word);
  const auto record_uses = [this] {
    catalog().record_uses();
    return true;
  };
  is_in_callback ? defer(this, record_uses) : static_cast<void>(record_uses());
  return lookup;
}

bool Programs::keep(Build& build, const std::string& reason, cl_program built) {
  const std::string obstacle = built != nullptr ? build.keep(built) : "";
  obstacle.empty() ? note(kMiss, reason) : note(kPassed, obstacle);
  return built != nullptr && obstacle.empty();
}

Programs::Verdict Programs::build(cl_program program, Recipe recipe) {
  Program before;
  bool is_from_source = false;
  bool replaces_all = true;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = programs_.find(program); found != programs_.end() && found->second.text) {
      Program& known = found->second;
      if (known.kernels > 0) return {CL_INVALID_OPERATION};
      is_from_source = true;
      recipe.text = *known.text;
      before = {{}, std::move(known.build), std::move(known.stand_in)};
      replaces_all = covers(recipe.devices, known.built_for);
      for (cl_device_id device : recipe.devices) intern(known.built_for, device);
    }
  }
  if (before.build) before.build->disown();
  const auto pass = [](std::string_view reason) {
    note(kPassed, reason);
    return Verdict();
  };
  if (!is_from_source || recipe.options.value_or("").ends_with(opencl::kOwnBuildOption)) return {};
  if (!replaces_all) {
    // The other devices keep their earlier build.
    if (before.build && before.build->is_served()) before.build->recipe().apply_to(program);
    return pass("is built for its devices one by one");
  }
  if (catalog().is_inherited()) return pass("is built after a fork");
  const auto build = std::make_shared<Build>(std::move(recipe), std::vector<std::shared_ptr<Build>>(), catalog());
  if (!build->obstacle().empty()) return pass(build->obstacle());

  const Build::Lookup lookup = look_up(*build);
  const auto attach = [this, program, build, stand_in = lookup.program] {
    const std::lock_guard lock(mutex_);
    const auto found = programs_.find(program);
    if (found == programs_.end()) return;
    found->second.build = build;
    found->second.stand_in = stand_in;
  };
  if (lookup.is_hit) {
    attach();
    return {CL_SUCCESS};
  }
  return {.on_end = [=, reason = lookup.word](bool has_succeeded) {
    if (keep(*build, reason, has_succeeded ? program : nullptr)) attach();
  }};
}

void Programs::compile_served(std::vector<cl_program>& inputs) {
  for (cl_program& input : inputs) {
    const Served found = served(input);
    if (found.is_hit() && !found.build->recipe().makes_executable()) input = found.build->from_source();
  }
}

cl_program Programs::link(Recipe recipe, std::vector<cl_program> inputs,
                          const std::function<cl_program(const cl_program*)>& link_inputs, cl_int& status) {
  const auto builds = mapped(inputs, [&](cl_program input) { return served(input).build; });
  const auto link_for_real = [&] {
    compile_served(inputs);
    return link_inputs(inputs.data());
  };
  const bool names_devices = !recipe.devices.empty();
  if (!names_devices && builds.front()) recipe.devices = builds.front()->recipe().devices;
  const auto is_keyed = [&](const std::shared_ptr<Build>& input) {
    if (!input) return false;
    const Recipe& made = input->recipe();
    return !made.makes_executable() && made.context == recipe.context && covers(made.devices, recipe.devices) &&
           (names_devices || covers(recipe.devices, made.devices));
  };
  if (!std::ranges::all_of(builds, is_keyed) || catalog().is_inherited()) {
    note(kPassed, catalog().is_inherited() ? "is built after a fork" : "links a program that is not cached");
    return link_for_real();
  }
  const auto build = std::make_shared<Build>(std::move(recipe), builds, catalog());
  Build::Lookup lookup = look_up(*build);
  if (!lookup.is_hit) {
    lookup.program = opencl::ProgramHandle(link_for_real());
    if (!keep(*build, lookup.word, status == CL_SUCCESS ? lookup.program.get() : nullptr))
      return lookup.program.release();
  }
  status = CL_SUCCESS;
  const std::lock_guard lock(mutex_);
  programs_[lookup.program.get()] = {std::nullopt, build};
  return lookup.program.release();
}

Served Programs::served(cl_program program) {
  const std::lock_guard lock(mutex_);
  const auto found = programs_.find(program);
  return found == programs_.end() ? Served() : Served{found->second.build, found->second.stand_in.get()};
}

void Programs::add(cl_kernel kernel, cl_program program) {
  Kernel added{program, opencl::info<std::string>(clGetKernelInfo, kernel, cl_kernel_info{CL_KERNEL_FUNCTION_NAME})};
  const std::lock_guard lock(mutex_);
  const auto found = programs_.find(program);
  if (found == programs_.end()) return;
  added.build = found->second.build;
  if (found->second.stand_in.get() != nullptr) added.kept = opencl::ProgramHandle::share(program);
  kernels_[kernel] = std::move(added);
  ++found->second.references;
  ++found->second.kernels;
}

void Programs::retain(cl_kernel kernel) {
  const std::lock_guard lock(mutex_);
  if (const auto found = kernels_.find(kernel); found != kernels_.end()) ++found->second.references;
}

void Programs::release(cl_kernel kernel) {
  std::unique_lock lock(mutex_);
  const auto found = kernels_.find(kernel);
  if (found == kernels_.end() || --found->second.references > 0) return;
  const Kernel ended = std::move(kernels_.extract(found).mapped());
  --programs_.at(ended.program).kernels;
  lock.unlock();
  release(ended.program);
}

Programs::Kernel Programs::find(cl_kernel kernel) {
  const std::lock_guard lock(mutex_);
  const auto found = kernels_.find(kernel);
  return found == kernels_.end() ? Kernel() : Kernel{found->second.program, found->second.name, found->second.build};
}

}  // namespace fusion_cache::layer
