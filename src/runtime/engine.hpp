#pragma once

#include <set>

#include "runtime/background.hpp"
#include "runtime/loader.hpp"
#include "runtime/recording.hpp"
#include "runtime/views.hpp"

namespace fusion_cache::runtime {

/// What stands behind a `Cache`. A hit takes one lock, which no slow work holds, and neither allocates nor touches the
/// database.
class Engine {
 public:
  Engine(opencl::Queue queue, CacheOptions options);
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  [[nodiscard]] const opencl::Queue& queue() const { return queue_; }
  store::Catalog& catalog() { return catalog_; }
  void watch(Watcher watcher) { loader_.watch(std::move(watcher)); }

  /// With `weights`, the inputs end in their views.
  void launch(const definition::SharedDefinition& definition, std::span<const TensorView> inputs,
              std::span<const TensorView> outputs, const LaunchOptions& options, DeviceWeights* weights = nullptr);
  /// The two halves of a launch, for a caller that vouches for its own tensors. Temporaries are added to `bindings`.
  std::shared_ptr<LoadedPlan> prepare(const Case& wanted);
  void launch(const Case& wanted, LoadedPlan& prepared, opencl::Bindings& bindings);
  /// For a model with its sizes compiled in: whether only its form with names is stored at those sizes.
  bool prefers_names(const definition::SharedDefinition& model);
  /// Gives a stored definition by its ID, or null.
  using FindDefinition = definition::SharedDefinition (*)(store::Catalog&, const Hash&);
  /// These fusions, or all. A plan that has lost its machine code is built again from its definition.
  std::size_t preload(const std::optional<std::vector<Hash>>& fusions, FindDefinition find_definition,
                      const std::stop_token& stop = {});
  void preload_in_background(std::optional<std::vector<Hash>> fusions, FindDefinition find_definition);
  bool wait_for_background(std::chrono::duration<double> timeout);
  void warm(const std::vector<Case>& cases, double budget_seconds);
  opencl::ProgramHandle build(const program::Source& source);
  [[nodiscard]] Stats stats() const;
  /// Calls `launch`, and notes the kernels that it enqueues. No other thread may launch meanwhile.
  void record(Recording& recording, const std::function<void()>& launch);

 private:
  using Key = std::pair<Hash, plan::Variant>;

  struct Loaded {
    std::map<plan::Variant, std::shared_ptr<LoadedPlan>> variants;
    bool has_all_stored = false;
    std::optional<bool> prefers_names;
  };

  /// Memory for temporaries. On an in-order queue the next launch may use it at once.
  struct Pooled {
    opencl::Memory memory;
    std::int64_t bytes = 0;
    std::uint64_t serial = 0;
  };

  std::shared_ptr<LoadedPlan> find_preloaded(const Case& wanted);
  /// The plans of one fusion or of all, in the order of their addresses, that this device can use.
  std::vector<store::Plan> plans_to_preload(const std::optional<Hash>& fusion);
  /// Null where it cannot be had.
  std::shared_ptr<LoadedPlan> preload_plan(const store::Plan& listed, FindDefinition find_definition);
  /// Where the policy says so, has an untuned plan that serves the case replaced. It needs the lock.
  void tune_later(Case wanted, const LoadedPlan& ready);
  void swap_in(const Case& wanted, const std::shared_ptr<LoadedPlan>& tuned);
  /// It releases the lock.
  void prepare_weights(std::unique_lock<std::mutex>& lock, const LoadedPlan& ready, DeviceWeights& weights);
  /// After the driver refused a launch, makes the plan one that it takes. Gives whether the launch can be made again.
  /// It releases the lock.
  bool recover(std::unique_lock<std::mutex>& lock, Case wanted, LoadedPlan& ready, const opencl::Bindings& bindings);
  /// So that, of a fusion's versions that were only launched, the last one has its name.
  void take_back_names();
  void bind_scalars(const ir::Signature& signature, const std::vector<Scalar>& given);
  const Pooled& pooled(std::size_t slot, std::int64_t bytes);
  void bind_views(const LoadedPlan& ready);
  /// With `views`, the bindings are theirs, and the `copied` inputs are read from copies.
  void enqueue(LoadedPlan& ready, opencl::Bindings& bindings, const LaunchOptions& options,
               const Views* views = nullptr, std::span<const std::size_t> copied = {},
               DeviceWeights* weights = nullptr);

  opencl::Queue queue_;
  CacheOptions options_;
  store::Catalog catalog_;

  tune::Activity activity_;
  Loader loader_;
  KeyedMutex<Key> preparing_;  // taken before `mutex_`
  Background preloading_;
  Background tuning_;

  mutable std::mutex mutex_;  // guards the rest
  std::vector<Case> unrecorded_;
  std::set<Key> left_to_tuning_;
  std::map<Hash, Loaded> loaded_;
  Views views_;
  plan::Variant variant_;
  opencl::Bindings bindings_;
  std::vector<opencl::Executable*> chosen_;
  std::vector<Pooled> pool_;
  std::size_t launches_ = 0;
  Recording* recording_ = nullptr;
  bool has_begun_ = false;  // whether the last `enqueue` may have launched anything
  std::map<Hash, Case> launched_;
};

}  // namespace fusion_cache::runtime
