#include "codegen/generator.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "codegen/families/families.hpp"

namespace fusion_cache::codegen {
namespace {

std::vector<Family> families_for(const KernelSpec& spec) {
  std::vector<Family> families{map_stream_cpu_family(),       map_stream_gpu_family(),   map_transpose_cpu_family(),
                               map_transpose_gpu_family(),    reduce_family(),           product_tiles_family(),
                               product_tensor_cores_family(), product_wgmma_family(),    product_packed_family(),
                               product_clblast_family(),      attention_wgmma_family(),  attention_mma_family(),
                               attention_tiles_family(),      attention_packed_family(), attention_decode_gpu_family(),
                               attention_decode_cpu_family(), sort_merge_family(),       product_panels_family(),
                               product_unpacking_family(),    reduce_panels_family(),    reduce_matvec_family()};
  std::erase_if(families,
                [&](const Family& family) { return family.kind != spec.domain().kind || !family.suits(spec.target); });
  return families;
}

std::vector<Config> configs_of(const KernelSpec& spec, bool rivals) {
  std::vector<Config> configs;
  for (const Family& family : families_for(spec)) {
    if (family.is_rival == rivals) append(configs, family.space(spec));
  }
  return configs;
}

ProgramWriter written(const KernelSpec& spec, const Config& config, Functions& functions) {
  ProgramWriter program(spec, functions);
  for (const Family& family : families_for(spec)) {
    if (family.name == config.family) family.write(program, config);
  }
  return program;
}

}  // namespace

std::vector<Config> rivals(const KernelSpec& spec) { return configs_of(spec, true); }

std::vector<Config> search_space(const KernelSpec& spec) {
  std::vector<Config> configs = configs_of(spec, false);
  if (configs.empty()) fail(ErrorKind::Device, "no kernel fits this device's limits on work-groups and local memory");
  std::ranges::stable_sort(configs, {}, &Config::penalty);
  return configs;
}

std::vector<std::string> family_versions(const KernelSpec& spec, const std::vector<Config>& configs) {
  std::vector<std::string> versions;
  for (const Family& family : families_for(spec)) {
    if (family.version > 0 && std::ranges::count(configs, family.name, &Config::family) > 0)
      versions.push_back(fmt::format("family={} version={}", family.name, family.version));
  }
  return versions;
}

plan::Fusing fusing_for(const Target& target) {
  return {.shared_factors = target.has_mma(),
          .thin_products = target.has_mma(),
          .repeated_norms = !target.runs_groups_serially()};
}

plan::Weights weights_for(const Target& target, std::size_t count) {
  return {count, target.has_vector_registers() ? target.vector_bytes : 0};
}

Program generate(const KernelSpec& spec, const Config& config) {
  Functions functions(spec.target);
  return written(spec, config, functions).finish(config);
}

std::vector<KernelText> write_kernels(const KernelSpec& spec, const Config& config, Functions& functions) {
  return written(spec, config, functions).kernels();
}

std::vector<std::int64_t> run_group_sizes(const Target& target) {
  if (!target.lets_groups_wait()) return {};
  return target.runs_groups_serially() ? Choices{1} : Choices{128, 256};
}

std::vector<Config> configs_for_runs(const KernelSpec& spec, const std::string& own,
                                     const std::vector<std::int64_t>& group_sizes) {
  const std::vector<Config> space = search_space(spec);
  const std::vector<Family> families = families_for(spec);
  const auto chosen = std::ranges::find(space, own, &Config::text);
  if (chosen == space.end()) return {};
  // On a CPU every group is one thread, so a run changes nothing for a kernel.
  if (spec.target.runs_groups_serially()) return {*chosen, *chosen};
  std::vector<Config> configs{*chosen};
  for (const std::int64_t group_size : group_sizes) {
    const auto penalties = mapped(space, [&](const Config& config) {
      const Family& family = *std::ranges::find(families, config.family, &Family::name);
      return family.run_penalty != nullptr ? family.run_penalty(spec, config, group_size) : HUGE_VAL;
    });
    const auto least = std::ranges::min_element(penalties);
    if (*least == HUGE_VAL) return {};
    configs.push_back(space[static_cast<std::size_t>(least - penalties.begin())]);
  }
  return configs;
}

}  // namespace fusion_cache::codegen
