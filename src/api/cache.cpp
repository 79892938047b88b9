#include "api/access.hpp"
#include "api/recorded.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "definition/stand_in.hpp"
#include "frontend/fuse/sizes.hpp"
#include "opencl/clblast.hpp"
#include "runtime/engine.hpp"

namespace fusion_cache {

using detail::Access;

namespace {

definition::SharedDefinition form_for(runtime::Engine& engine, const Fusion& fusion,
                                      std::span<const TensorView> inputs) {
  const definition::SharedDefinition& form = Access::shared(fusion);
  return definition::for_launch(form->with_names && engine.prefers_names(form) ? form->with_names->definition : form,
                                inputs);
}

std::size_t dimension_called(const std::string& name, const Fusion& fusion) {
  const std::vector<std::string>& names = fusion.dimensions();
  if (!contains(names, name)) refuse("{} has no dimension '{}'{}", fusion.name(), name, suggestion(name, names));
  return position_of(names, name);
}

std::vector<Hash> ids_with_stand_ins(const std::vector<Fusion>& fusions) {
  std::vector<Hash> ids;
  for (const Fusion& fusion : fusions) {
    const definition::Definition& own = Access::definition(fusion);
    ids.push_back(own.id());
    if (own.stand_in && own.stand_in->general) ids.push_back(own.stand_in->general->id());
  }
  return ids;
}

}  // namespace

struct Cache::State : runtime::Engine {
  using Engine::Engine;
};

Cache::Cache(const CacheOptions& options)
    : state_(std::make_shared<State>(opencl::Queue(opencl::select_device(options.device)), options)) {}

Cache::Cache(cl_command_queue queue, const CacheOptions& options) {
  if (queue == nullptr) refuse("the queue is null");
  state_ = std::make_shared<State>(opencl::Queue(queue), options);
}

Cache::~Cache() {
  // Closing the parent's connection, or releasing its device's objects, could harm it.
  if (state_ && state_->catalog().is_inherited()) [[maybe_unused]]
    const auto* leaked = new (std::nothrow) std::shared_ptr(state_);
}

Cache::Cache(Cache&& other) noexcept = default;

Cache& Cache::operator=(Cache&& other) noexcept {
  Cache old(std::move(other));
  std::swap(state_, old.state_);
  return *this;
}

Cache::State& Cache::state() const {
  if (!state_) refuse("this cache was moved from");
  if (state_->catalog().is_inherited())
    refuse("this cache was opened before a fork, which neither OpenCL nor SQLite survives; open caches after forking");
  return *state_;
}

std::shared_ptr<runtime::Engine> Access::engine(const Cache& cache) { return {cache.state_, &cache.state()}; }

cl_command_queue Cache::queue() const { return state().queue().get(); }
cl_context Cache::context() const { return state().queue().context(); }
Stats Cache::stats() const { return state().stats(); }
std::size_t Cache::preload() { return state().preload(std::nullopt, api::stored_definition); }

std::size_t Cache::preload(const std::vector<Fusion>& fusions) {
  return state().preload(ids_with_stand_ins(fusions), api::stored_definition);
}

void Cache::preload_in_background() { state().preload_in_background(std::nullopt, api::stored_definition); }

void Cache::preload_in_background(const std::vector<Fusion>& fusions) {
  state().preload_in_background(ids_with_stand_ins(fusions), api::stored_definition);
}

bool Cache::wait_for_background(std::chrono::duration<double> timeout) { return state().wait_for_background(timeout); }

Fusion Cache::find(std::string_view name_or_id) const {
  return Access::fusion(api::find_definition(state().catalog(), name_or_id));
}

void Cache::launch(const Fusion& fusion, std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                   const LaunchOptions& options) {
  state().launch(form_for(state(), fusion, inputs), inputs, outputs, options);
}

void Access::launch(Cache& cache, const Fusion& model, std::vector<TensorView> inputs,
                    std::span<const TensorView> outputs, const LaunchOptions& options,
                    runtime::DeviceWeights& weights) {
  append(inputs, weights.views());
  cache.state().launch(form_for(cache.state(), model, inputs), inputs, outputs, options, &weights);
}

void Cache::warm(const Fusion& fusion, const std::map<std::string, std::int64_t>& dimensions,
                 std::chrono::duration<double> budget) {
  std::vector<std::int64_t> sizes(fusion.dimensions().size(), -1);
  for (const auto& [name, size] : dimensions) {
    sizes[dimension_called(name, fusion)] = size;
    if (size < 0) refuse("{}: dimension {} cannot be {}", fusion.name(), name, size);
  }
  const definition::Sized chosen = resolve(Access::shared(fusion), {}, std::move(sizes));
  state().warm({runtime::Case::of(chosen.definition, chosen.sizes)}, budget.count());
}

void Cache::warm_sizes(const Fusion& fusion, const std::map<std::string, std::string>& dimensions,
                       std::chrono::duration<double> budget) {
  definition::WarmLine line(fusion.dimensions().size());
  for (const auto& [name, text] : dimensions) {
    const std::size_t which = dimension_called(name, fusion);
    line[which] = frontend::parse_sizes(text, "the sizes of " + name, fusion.dimensions());
  }
  state().warm(runtime::cases_covering(Access::shared(fusion), line), budget.count());
}

cl_program Cache::build(const std::string& source, const std::string& options) {
  return state().build({source, options}).release();
}

bool Cache::apply_clblast_parameters() {
  const opencl::Device& device = state().queue().device();
  // CLBlast has one set for each precision. That of the longest product matters most.
  std::map<DType, store::Tuning> longest;
  for (const store::Tuning& tuning : state().catalog().list<store::Tuning>()) {
    if (device.answers_to(tuning.device) && tuning.rival_ns > longest[tuning.rival_type].rival_ns)
      longest[tuning.rival_type] = tuning;
  }
  std::erase_if(longest, [](const auto& entry) { return entry.second.rival_ns == 0; });
  for (const auto& [type, tuning] : longest) opencl::override_gemm_parameters(device, type, tuning.rival_config);
  return !longest.empty();
}

}  // namespace fusion_cache
