#include "codegen/generator.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "codegen/families.hpp"

namespace fusion_cache::codegen {
namespace {

std::vector<Family> families() {
  return {map_stream_family(),           map_transpose_family(),  reduce_family(),         product_tiles_family(),
          product_tensor_cores_family(), product_packed_family(), product_clblast_family()};
}

std::vector<Config> configs_of(const Subject& subject, bool rivals) {
  std::vector<Config> configs;
  for (const Family& family : families()) {
    if (family.kind == subject.domain().kind && family.is_rival == rivals) append(configs, family.space(subject));
  }
  return configs;
}

}  // namespace

std::vector<Config> rivals(const Subject& subject) { return configs_of(subject, true); }

std::vector<Config> search_space(const Subject& subject) {
  std::vector<Config> configs = configs_of(subject, false);
  if (configs.empty()) fail(ErrorKind::Device, "no kernel fits this device's limits on work-groups and local memory");
  std::ranges::stable_sort(configs, {}, &Config::penalty);
  return configs;
}

Program generate(const Subject& subject, const Config& config) {
  ProgramWriter program(subject, config);
  for (const Family& family : families()) {
    if (family.name == config.family) family.write(program, config);
  }
  return program.finish();
}

}  // namespace fusion_cache::codegen
