#pragma once

// Ordinary tensor code, fused behind its back. The operations are those of operations.hpp.

#include "fusion_cache/cache.hpp"
#include "fusion_cache/operations.hpp"

namespace fusion_cache {

class Stream;

/// An immutable, row-major tensor on a stream's device. It is cheap to copy, keeps its stream alive, and may be shared
/// between threads. An operation on tensors checks types and shapes at once, and is only recorded.
class FUSION_CACHE_API Tensor : public Value {
 public:
  /// Empty: it can only be assigned to.
  Tensor();
  /// Refuses a value that is not a tensor.
  explicit Tensor(Value value);

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): a tensor's sizes are known, so they are numbers
  [[nodiscard]] std::vector<std::int64_t> shape() const;

  /// Drains the stream and waits. `T` is the tensor's own type; `bool` is read as `std::uint8_t`, and the bits of `f16`
  /// and `bf16` as `std::uint16_t`.
  template <class T>
  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> elements(count_as(dtype_of<T>()));
    read_bytes(elements.data());
    return elements;
  }
  /// Drains the stream, for the caller's own commands on its queue. They may only read, and only while the tensor
  /// lives.
  [[nodiscard]] cl_mem buffer() const;
  /// The same values on another stream, by way of the host. Gradients flow back through it.
  [[nodiscard]] Tensor to(const Stream& stream) const;

 private:
  [[nodiscard]] std::size_t count_as(DType type) const;
  void read_bytes(void* target) const;
};

struct StreamOptions {
  /// Without it, each operation is its own kernel. The default is on, unless `FUSION_CACHE_FUSION` is 0.
  std::optional<bool> fusion = {};
  /// The stream drains by itself once this many operations are pending.
  std::size_t queue_length = 1024;
};

/// Records operations, and runs them as one fusion when it is drained. Only the tensors that someone still holds are
/// written to memory. Copies are the same stream, and any thread may use them.
class FUSION_CACHE_API Stream {
 public:
  /// It shares the cache's queue, which must be in order, and may outlive the cache.
  explicit Stream(const Cache& cache, const StreamOptions& options = {});

  /// Copies the data before it returns.
  [[nodiscard]] Tensor tensor(DType type, const Extents& shape, std::span<const std::byte> data) const;
  template <class T>
  [[nodiscard]] Tensor tensor(const Extents& shape, const std::vector<T>& data) const {
    return tensor(dtype_of<T>(), shape, std::as_bytes(std::span(data)));
  }
  /// Retains the caller's buffer, and never writes to it. Flush before changing its contents.
  [[nodiscard]] Tensor wrap(DType type, const Extents& shape, cl_mem buffer) const;
  [[nodiscard]] Tensor full(DType type, const Extents& shape, const Scalar& value) const;
  [[nodiscard]] Tensor arange(std::int64_t count) const;

  /// Enqueues what is pending.
  void flush() const;
  /// Also waits for it.
  void sync() const;
  /// The device memory that it has taken for tensors, whether in use or kept for reuse.
  [[nodiscard]] std::int64_t pooled_bytes() const;

 private:
  friend struct detail::Access;
  std::shared_ptr<void> recorder_;
};

struct CallOptions {
  std::vector<Scalar> scalars = {};
  /// Gives a gradient for each input from one for each output. An empty tensor stands for zero.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                                    const std::vector<Tensor>& gradients)>
      backward = {};
};

/// Runs a hand-written kernel, or any fusion, as an operation of its inputs' stream. Nothing is fused across it. An
/// in-out buffer starts as its sample, or else as zeros.
FUSION_CACHE_API std::vector<Tensor> call(const Fusion& fusion, const std::vector<Tensor>& inputs,
                                          const CallOptions& options = {});

/// Notes this thread's operations from now until `grad`, and holds their tensors. It must stay with its thread.
class FUSION_CACHE_API Tape {
 public:
  Tape();
  ~Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  /// The gradient of `sum(y * dy)` for each of `xs`. It can be asked for once.
  std::vector<Tensor> grad(const Tensor& y, const Value& dy, const std::vector<Tensor>& xs);
  std::vector<Tensor> grad(const Tensor& loss, const std::vector<Tensor>& xs) { return grad(loss, 1, xs); }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusion_cache
