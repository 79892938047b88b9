#pragma once

#include <mutex>
#include <set>

#include "definition/definition.hpp"
#include "fusion_cache/cache.hpp"
#include "opencl/executable.hpp"
#include "store/records.hpp"

namespace fusion_cache::runtime {

/// The steps of a plan that read only weights.
struct Preparation {
  struct Step {
    Hash kernel;
    std::vector<std::uint32_t> tensors;
  };

  Preparation() = default;
  explicit Preparation(const store::Plan& plan);

  std::vector<Step> steps;
  std::set<std::uint32_t> read_later;       ///< the tensors of the plan's other steps
  std::uint32_t least_tensor = UINT32_MAX;  ///< of its own steps
  Hash key;                                 ///< equal for plans that prepare and read the weights alike
};

/// A model's weights on a device, in the forms that its plans read. A large weight that only preparing steps read is
/// released once they have run. Any thread may use it.
class DeviceWeights {
 public:
  /// Takes the weights out of the definition.
  DeviceWeights(const opencl::Queue& queue, const definition::Definition& model);

  /// For the model's last inputs. They have shapes, and `bind` gives them buffers.
  [[nodiscard]] const std::vector<TensorView>& views() const { return views_; }

  [[nodiscard]] bool is_prepared(const Preparation& preparation) const;
  /// Runs, and waits for, the steps whose results it lacks. The bindings hold the inputs and outputs. It launches
  /// copies of the kernels, so other threads may go on with the plan.
  void prepare(const Preparation& preparation, std::span<const opencl::Executable> steps,
               const std::vector<ir::Size>& temporaries, const opencl::Bindings& bindings);
  /// Then puts the weights and the prepared temporaries among the bindings.
  void bind(const Preparation& preparation, opencl::Bindings& bindings) const;

 private:
  struct Weight {
    std::string name;
    std::size_t bytes;
    Hash checksum;
    opencl::Memory memory;  ///< null once it is released
    bool is_kept;
  };

  struct Bound {
    std::vector<cl_mem> buffers;  ///< the weights, then the prepared temporaries
    std::uint64_t serial = opencl::next_serial();
  };

  std::vector<cl_mem> run_steps(const Preparation& preparation, std::span<const opencl::Executable> steps,
                                const std::vector<ir::Size>& temporaries, opencl::Bindings bindings);
  /// Null for a tensor that is no weight.
  Weight* weight_at(std::uint32_t tensor);
  void release(Weight& weight);
  /// For a plan that reads a weight in a form that no earlier one did.
  void restore_released();

  opencl::Queue queue_;
  std::size_t first_;
  std::size_t bytes_ = 0;
  std::function<std::map<std::string, definition::Array>()> read_again_;
  std::vector<TensorView> views_;

  std::mutex preparing_;  // guards the next two
  std::vector<Weight> weights_;
  std::map<Hash, opencl::Memory> prepared_;  // by the kernels and the weights that made them
  mutable std::mutex mutex_;                 // guards the last
  std::map<Hash, Bound> bound_;              // for each preparation
};

}  // namespace fusion_cache::runtime
