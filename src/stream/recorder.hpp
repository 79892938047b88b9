#pragma once

#include <unordered_map>

#include "runtime/engine.hpp"
#include "stream/pool.hpp"
#include "stream/sequence.hpp"

namespace fusion_cache::stream {

/// What stands behind a `Stream`: the pending operations, and the steps and plans that it has seen. For any thread.
class Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  /// It drains once `queue_length` operations are pending.
  Recorder(std::shared_ptr<runtime::Engine> engine, std::size_t queue_length);

  [[nodiscard]] const opencl::Queue& queue() const { return engine_->queue(); }
  runtime::Engine& engine() { return *engine_; }
  Pool& pool() { return *pool_; }

  /// `op` and `attributes` must decide what `compose` does, since it is called only the first time.
  SharedCell record(ir::Op op, std::span<const std::int64_t> attributes, std::span<const Operand> operands,
                    const Compose& compose);
  /// A node with constant sizes.
  SharedCell record(const ir::Node& node, std::span<const Operand> operands);

  /// A tensor with pooled memory, and no contents yet.
  SharedCell allocate(DType type, const Extents& shape);
  SharedCell upload(DType type, const Extents& shape, std::string_view bytes);
  SharedCell wrap(cl_mem buffer, DType type, const Extents& shape);

  void drain();
  /// Drains, if the tensor is pending.
  cl_mem buffer_of(const Cell& cell);

 private:
  using Key = std::vector<std::int64_t>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const {
      return Hash::of({reinterpret_cast<const char*>(key.data()), key.size() * sizeof key[0]}).low;
    }
  };

  struct Plan {
    Fused fused;
    std::shared_ptr<runtime::LoadedPlan> ready;
    std::vector<std::int64_t> symbols;
    std::vector<std::vector<std::size_t>> reusable;  // for each output, the inputs whose memory it can take
  };

  const Step& step_for(ir::Op op, std::span<const std::int64_t> attributes, std::span<const Operand> operands,
                       const Compose& compose);
  Source source_of(const Operand& operand, const ir::Node& expected);
  const Plan& plan_for(const std::vector<SharedCell>& held);
  void launch(const std::vector<SharedCell>& held);
  void drain_locked();
  SharedCell checked_cell(DType type, const Extents& shape);

  std::shared_ptr<runtime::Engine> engine_;
  std::shared_ptr<Pool> pool_;
  std::size_t queue_length_;

  std::mutex mutex_;
  Sequence sequence_;
  std::vector<std::weak_ptr<Cell>> results_;
  std::vector<std::shared_ptr<Storage>> inputs_;
  std::vector<ir::Number> scalars_;

  std::unordered_map<Key, std::shared_ptr<const Step>, KeyHash> steps_;
  std::unordered_map<Key, Plan, KeyHash> plans_;
  std::size_t remembered_ = 0;  // operations, in steps and in plans
  Key key_;
  opencl::Bindings bindings_;
};

}  // namespace fusion_cache::stream
