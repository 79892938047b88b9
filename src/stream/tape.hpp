#pragma once

#include "stream/step.hpp"

namespace fusion_cache::stream {

/// The operations that one thread makes while this lives. It holds their tensors.
class Tape {
 public:
  /// Gives a gradient for each input, or null, from one for each output.
  using Backward = std::function<std::vector<SharedCell>(const std::vector<SharedCell>& gradients)>;

  Tape();
  ~Tape() { stop(); }
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  static bool is_recording();
  // These two add to each of the thread's tapes.
  static void add(const Step& step, std::span<const Operand> operands, const SharedCell& result);
  static void add(const std::vector<SharedCell>& inputs, const std::vector<SharedCell>& outputs,
                  const Backward& backward);

  /// Records the backward pass on the tensors' streams. That ends this tape, and lets go of its tensors.
  std::vector<SharedCell> gradients(const SharedCell& y, const SharedCell& dy, const std::vector<SharedCell>& xs);

 private:
  struct Entry {
    std::vector<SharedCell> inputs;  // null for a number
    std::vector<SharedCell> outputs;
    std::shared_ptr<const Step> step = {};
    std::vector<Operand> operands = {};
    Backward backward = {};

    [[nodiscard]] SharedCell pull_back(std::size_t which, const SharedCell& dy) const;
  };

  void stop();

  std::vector<Entry> entries_;
  bool has_stopped_ = false;
};

/// Records the descriptor's operations on these arguments, and gives its output.
SharedCell replay(Recorder& stream, const ir::Descriptor& descriptor, std::vector<Operand> values);

/// The same number in every element.
SharedCell filled(Recorder& stream, DType type, const Extents& shape, const Scalar& value);

}  // namespace fusion_cache::stream
