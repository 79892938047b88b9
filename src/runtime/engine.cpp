#include "runtime/engine.hpp"

#include <utility>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "runtime/miss.hpp"
#include "store/names.hpp"

namespace fusion_cache::runtime {
namespace {

bool writes_over_inputs(const ir::Signature& signature, const opencl::Bindings& bindings) {
  const auto roots = mapped(std::span(bindings.buffers).first(signature.tensor_count()), [](cl_mem buffer) {
    auto* const parent =
        buffer == nullptr ? nullptr
                          : opencl::info<cl_mem>(clGetMemObjectInfo, buffer, cl_mem_info{CL_MEM_ASSOCIATED_MEMOBJECT});
    return parent != nullptr ? parent : buffer;
  });
  const auto outputs = roots.begin() + std::ssize(signature.inputs);
  return std::any_of(outputs, roots.end(), [&](cl_mem root) {
    return root != nullptr && std::find(roots.begin(), outputs, root) != outputs;
  });
}

std::vector<store::Shipped> shipped_caches(const CacheOptions& options) {
  auto caches =
      mapped(options.shipped, [](const std::filesystem::path& path) { return store::Shipped(path.string()); });
  caches.insert(caches.end(), options.embedded.begin(), options.embedded.end());
  return caches;
}

}  // namespace

Engine::Engine(opencl::Queue queue, CacheOptions options)
    : queue_(std::move(queue)),
      options_(std::move(options)),
      catalog_(options_.path ? options_.path->string() : store::default_cache_path(), shipped_caches(options_),
               options_.log ? options_.log : store::print_warning, options_.max_bytes),
      loader_(queue_, catalog_, options_, activity_),
      preloading_([this](std::string_view cause) { catalog_.warn(fmt::format("preloading has stopped: {}", cause)); }),
      tuning_([this](std::string_view cause) { catalog_.warn(fmt::format("a fusion stays untuned: {}", cause)); }) {}

Engine::~Engine() {
  preloading_.stop();
  tuning_.stop();
  try {
    take_back_names();
    if (unrecorded_.empty()) return;
    catalog_.note([&](store::Store& store) {
      for (const Case& wanted : unrecorded_) wanted.record_launch(store);
    });
  } catch (const std::exception& error) {
    catalog_.warn(error.what());
  }
}

void Engine::take_back_names() {
  for (const auto& entry : launched_) {
    const std::optional<Hash> holder = catalog_.ask_writable([&](store::Store& store) {
      return unwarmed_holder(store, entry.first, entry.second.definition->signature().name);
    });
    if (holder && !launched_.contains(*holder)) unrecorded_.push_back(entry.second);
  }
}

Stats Engine::stats() const {
  Stats stats = loader_.stats();
  const std::lock_guard lock(mutex_);
  stats.launches = launches_;
  return stats;
}

void Engine::record(Recording& recording, const std::function<void()>& launch) {
  const auto record_into = [&](Recording* target) {
    const std::lock_guard lock(mutex_);
    recording_ = target;
  };
  record_into(&recording);
  try {
    launch();
  } catch (...) {
    record_into(nullptr);
    throw;
  }
  record_into(nullptr);
}

void Engine::warm(const std::vector<Case>& cases, double budget_seconds) {
  const tune::Activity::Scope active(activity_);
  loader_.warm(cases, budget_seconds);
  const std::lock_guard lock(mutex_);
  for (const Case& wanted : cases) loaded_.erase(wanted.definition->id());
}

bool Engine::prefers_names(const definition::SharedDefinition& model) {
  {
    const std::lock_guard lock(mutex_);
    if (const std::optional<bool> known = loaded_[model->id()].prefers_names) return *known;
  }
  const auto is_stored = [&](const definition::Sized& form) {
    return !stored_plans(catalog_, queue_.device(), Case::of(form.definition, form.sizes), false).empty();
  };
  const definition::Sized& named = model->with_names.value();
  // Nothing where neither is stored.
  const auto choose = [&]() -> std::optional<bool> {
    if (is_stored({model, {}})) return false;
    return is_stored(named) ? std::optional(true) : std::nullopt;
  };
  std::optional<bool> prefers = choose();
  for (const Hash& id : {model->id(), named.definition->id()}) {
    if (!prefers && loader_.fetch(id)) prefers = choose();
  }
  const std::lock_guard lock(mutex_);
  return loaded_[model->id()].prefers_names.emplace(prefers.value_or(false));
}

opencl::ProgramHandle Engine::build(const program::Source& source) {
  const tune::Activity::Scope active(activity_);
  return loader_.build(source);
}

std::shared_ptr<LoadedPlan> Engine::find_preloaded(const Case& wanted) {
  const std::lock_guard lock(mutex_);
  const Loaded& loaded = loaded_[wanted.definition->id()];
  if (!loaded.has_all_stored) {
    const auto found = loaded.variants.find(wanted.variant);
    return found != loaded.variants.end() ? found->second : nullptr;
  }
  const Preference preference(wanted);
  std::map<Preference::Rank, std::shared_ptr<LoadedPlan>> usable;
  for (const auto& [variant, plan] : loaded.variants) {
    if (const auto rank = preference.rank(plan->variant, plan->time_ns > 0)) usable.emplace(*rank, plan);
  }
  return usable.empty() ? nullptr : usable.begin()->second;
}

std::shared_ptr<LoadedPlan> Engine::prepare(const Case& wanted) {
  const tune::Activity::Scope active(activity_);
  const KeyedMutex<Key>::Lock preparing(preparing_, {wanted.definition->id(), wanted.variant});
  std::shared_ptr<LoadedPlan> ready = find_preloaded(wanted);
  if (!ready || ready->needs_rebuilding_for(*wanted.definition)) ready = loader_.prepare(wanted);
  const std::lock_guard lock(mutex_);
  // A slower variant is standing in, so the next `warm` should hear of this one.
  const plan::Variant& used = ready->variant;
  if (Preference(wanted).rank(used, true).value().looseness > 0 ||
      (!used.is_region() && used.dimensions != wanted.variant.dimensions))
    unrecorded_.push_back(wanted);
  tune_later(wanted, *ready);
  return loaded_[wanted.definition->id()].variants[wanted.variant] = ready;
}

void Engine::bind_scalars(const ir::Signature& signature, const std::vector<Scalar>& given) {
  if (given.size() > signature.scalars.size())
    refuse("{} takes {}, but got {}", signature.name, counted(signature.scalars.size(), "scalar"), given.size());
  bindings_.scalars.resize(signature.scalars.size());
  for (std::size_t i = 0; i < signature.scalars.size(); ++i) {
    const ir::ScalarType& scalar = signature.scalars[i];
    const std::optional<ir::Number> value =
        i < given.size() ? ir::number_from(given[i], scalar.type) : scalar.default_value;
    if (!value) refuse("{}: scalar '{}' needs a value of {}", signature.name, scalar.name, name_of(scalar.type));
    bindings_.scalars[i] = *value;
  }
}

const Engine::Pooled& Engine::pooled(std::size_t slot, std::int64_t bytes) {
  if (slot >= pool_.size()) pool_.resize(slot + 1);
  if (bytes <= pool_[slot].bytes) return pool_[slot];
  // A decoder needs a little more for each token, and should not allocate for each.
  constexpr std::int64_t kMostSpareBytes = 1 << 20;
  bytes += std::min(pool_[slot].bytes, kMostSpareBytes);
  return pool_[slot] = {queue_.allocate(bytes), bytes, opencl::next_serial()};
}

void Engine::bind_views(const LoadedPlan& ready) {
  bindings_.symbols = views_.sizes();
  bindings_.buffers.clear();
  bindings_.offsets.clear();
  for (std::size_t i = 0; i < views_.count(); ++i) {
    bindings_.buffers.push_back(views_.view(i).buffer);
    bindings_.offsets.push_back(views_.view(i).offset);
    if (!ready.variant.dense)
      bindings_.symbols.insert(bindings_.symbols.end(), views_.strides(i).begin(), views_.strides(i).end());
  }
}

void Engine::enqueue(LoadedPlan& ready, opencl::Bindings& bindings, const LaunchOptions& options, const Views* views,
                     std::span<const std::size_t> copied, DeviceWeights* weights) {
  const tune::Activity::Scope active(activity_);
  // Out of order, an earlier launch may still be running. OpenCL keeps its buffers alive for it.
  if (!queue_.is_in_order()) pool_.clear();
  has_begun_ = false;
  const std::size_t tensors = bindings.buffers.size();
  bindings.serials.assign(tensors, 0);
  if (weights != nullptr) weights->bind(ready.preparation, bindings);
  ready.choose(bindings.symbols, weights != nullptr, views, chosen_);
  std::size_t slot = 0;
  for (const ir::Size& bytes : std::span(ready.temporaries).subspan(bindings.buffers.size() - tensors)) {
    const Pooled& temporary = pooled(++slot, bytes.evaluate(bindings.symbols));
    bindings.buffers.push_back(temporary.memory.get());
    bindings.serials.push_back(temporary.serial);
    bindings.offsets.push_back(0);
  }
  std::int64_t scratch_bytes = 0;
  std::size_t commands = copied.size();
  for (const opencl::Executable* step : chosen_) {
    scratch_bytes = std::max(scratch_bytes, step->schedule().scratch_bytes.evaluate(bindings.symbols));
    commands += step->commands();
    launches_ += step->schedule().launches.size();
  }
  bindings.scratch = pooled(0, scratch_bytes).memory.get();
  // Only a hand-written pipeline has any, and that is its plan's one step.
  bindings.temporaries.clear();
  for (const ir::Size& bytes : chosen_.empty() ? std::span<const ir::Size>() : chosen_[0]->temporaries())
    bindings.temporaries.push_back(pooled(++slot, bytes.evaluate(bindings.symbols)).memory.get());

  opencl::CommandChain sequence(queue_, options.wait_for, std::max<std::size_t>(commands, 1), options.started,
                                options.done);
  for (const std::size_t input : copied) {
    const Views::Tensor& tensor = views->tensor(input);
    bindings.buffers[input] = pooled(++slot, tensor.end - tensor.begin).memory.get();
    bindings.offsets[input] = (tensor.start - tensor.begin) / tensor.element_bytes;
    sequence.add([&](cl_uint count, const cl_event* wait_for, cl_event* event) {
      return clEnqueueCopyBuffer(queue_.get(), tensor.root, bindings.buffers[input],
                                 static_cast<std::size_t>(tensor.begin), 0,
                                 static_cast<std::size_t>(tensor.end - tensor.begin), count, wait_for, event);
    });
  }
  for (opencl::Executable* step : chosen_) {
    has_begun_ = step != chosen_.front() || step->commands() > 1;
    if (recording_ == nullptr) {
      step->enqueue(sequence, bindings);
    } else {
      recording_->enqueue(*step, sequence, bindings);
    }
  }
  if (commands == 0 && (options.done != nullptr || options.started != nullptr || !options.wait_for.empty()))
    sequence.add_marker();
}

bool Engine::recover(std::unique_lock<std::mutex>& lock, Case wanted, LoadedPlan& ready,
                     const opencl::Bindings& bindings) {
  // Steps that have run may have overwritten what they would need to run again.
  const bool can_repeat = !has_begun_ || !writes_over_inputs(wanted.definition->signature(), bindings);
  if (has_begun_ && !queue_.is_in_order())
    opencl::check(clEnqueueBarrierWithWaitList(queue_.get(), 0, nullptr, nullptr), "enqueueing a barrier");
  wanted.variant = ready.variant;
  lock.unlock();
  const KeyedMutex<Key>::Lock preparing(preparing_, {wanted.definition->id(), wanted.variant});
  {
    // Another thread may have met the same refusal first.
    const std::lock_guard looking(mutex_);
    if (ready.successor) return can_repeat;
    if (std::exchange(ready.was_reexamined, true)) return false;
  }
  const std::shared_ptr<LoadedPlan> replacement = loader_.reexamine(wanted);
  const std::lock_guard swapping(mutex_);
  // Its holders rely on which outputs may be written in place.
  if (replacement->in_place != ready.in_place) return false;
  replacement->was_reexamined = true;
  ready.latest().successor = replacement;
  return can_repeat;
}

void Engine::prepare_weights(std::unique_lock<std::mutex>& lock, const LoadedPlan& ready, DeviceWeights& weights) {
  const tune::Activity::Scope active(activity_);
  opencl::Bindings bindings = bindings_;
  bindings.serials.clear();
  lock.unlock();
  weights.prepare(ready.preparation, ready.steps, ready.temporaries, bindings);
}

void Engine::launch(const Case& wanted, LoadedPlan& prepared, opencl::Bindings& bindings) {
  const std::size_t tensors = bindings.buffers.size();
  std::unique_lock lock(mutex_);
  LoadedPlan& ready = prepared.latest();
  try {
    enqueue(ready, bindings, {});
  } catch (const opencl::LaunchError&) {
    if (!recover(lock, wanted, ready, bindings)) throw;
    bindings.buffers.resize(tensors);
    bindings.offsets.resize(tensors);
    launch(wanted, ready, bindings);
  }
}

void Engine::launch(const definition::SharedDefinition& definition, std::span<const TensorView> inputs,
                    std::span<const TensorView> outputs, const LaunchOptions& options, DeviceWeights* weights) {
  std::unique_lock lock(mutex_);
  const auto bind = [&] {
    views_.bind(definition->signature(), inputs, outputs, weights != nullptr ? weights->views().size() : 0);
    if (definition->own_kernel() != nullptr) views_.expect_plain(definition->own_kernel()->description);
    views_.find_appends_in_place(definition->appends());
    bind_scalars(definition->signature(), options.scalars);
  };
  bind();
  definition->classify(views_.sizes(), true, variant_);
  if (definition->own_kernel() == nullptr)
    variant_.set_layouts(views_.layouts(!queue_.device().target.has_unaligned_vectors()));
  const auto& variants = loaded_[definition->id()].variants;
  const auto found = variants.find(variant_);
  std::shared_ptr<LoadedPlan> prepared;
  // After a plan's first launch, only a callback can come to judge it anew.
  if (found == variants.end() || ((definition->reference || !found->second->latest().was_launched) &&
                                  found->second->needs_rebuilding_for(*definition))) {
    const Case wanted{definition, views_.sizes(), variant_};
    lock.unlock();
    prepared = prepare(wanted);
    lock.lock();
    bind();
    variant_ = wanted.variant;
  }
  const std::shared_ptr<LoadedPlan>& held = prepared ? prepared : found->second;
  LoadedPlan& ready = held->latest();
  // Asking the driver costs too much for every hit, and such a mistake shows at once.
  if (!ready.was_launched) {
    views_.check_access(queue_.context());
    launched_.emplace(definition->id(), Case{definition, views_.sizes(), variant_});
    tune_later({definition, views_.sizes(), variant_}, ready);
  }
  ready.was_launched = true;
  const std::vector<std::size_t> copied = views_.check_overlaps(ready.in_place, ready.in_place_by_copy, ready.appended);
  bind_views(ready);
  if (options.started != nullptr) *options.started = nullptr;
  if (recording_ != nullptr) recording_->begin({definition, views_.sizes(), ready.variant}, held);
  try {
    if (weights == nullptr || weights->is_prepared(ready.preparation))
      return enqueue(ready, bindings_, options, &views_, copied, weights);
    prepared = held;
    prepare_weights(lock, ready, *weights);
  } catch (const opencl::LaunchError&) {
    if (lock) {
      prepared = held;
    } else {
      lock.lock();
      bind();
      has_begun_ = false;
    }
    // Whether it can run again depends on the caller's buffers, and not on the copies.
    bind_views(ready);
    if (options.started != nullptr && *options.started != nullptr)
      clReleaseEvent(std::exchange(*options.started, nullptr));
    if (!recover(lock, {definition, views_.sizes(), ready.variant}, ready, bindings_)) throw;
  }
  launch(definition, inputs, outputs, options, weights);
}

}  // namespace fusion_cache::runtime
