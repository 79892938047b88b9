#pragma once

#include "codegen/tile/fragments.hpp"
#include "codegen/tile/key_blocks.hpp"

namespace fusion_cache::codegen {

/// Joins a float with that of the lane whose number differs by the bits of `mask`. `pattern` is such as "{} + {}".
void join_lanes(KernelWriter& kernel, const std::string& variable, std::int64_t mask, std::string_view pattern);

/// The softmax of a warp's rows, a block of keys at a time, on scores that tensor cores have left in fragments. Each
/// row has its peak so far and the total of its weights. When the peak rises, what has been summed decays.
class OnlineSoftmax {
 public:
  /// Declares the state of the rows of these fragments.
  OnlineSoftmax(Emitter& emitter, const Scores& scores, KeyBlocks& blocks, const Fragments& sums);

  void reset();
  /// Turns a block's products into weights, in place.
  void weigh(const Fragments& products, const std::string& cursor);
  /// Brings the sums of earlier blocks to the peaks that `weigh` has found.
  void decay_sums();
  [[nodiscard]] std::string lowest_peak() const;
  /// Completes the totals, and writes `body` for each of the lane's rows.
  void finish(
      const std::function<void(const std::string& row, const std::string& peak, const std::string& total)>& body);
  /// Divides the sums by the completed totals.
  void normalise();

 private:
  struct Row {
    std::int64_t band;
    std::int64_t half;
    std::string peak;
    std::string total;  // of this lane's columns
    std::string decay;
  };

  void score(const Fragments& products, const Span& keys, bool is_clear);
  void for_each_in(const Fragments& fragments, const Row& row, const std::function<void(const std::string& sum)>& body);
  void join_lanes(const std::string& variable, std::string_view pattern);

  Emitter& emitter_;
  KernelWriter& kernel_;
  const Scores& scores_;
  KeyBlocks& blocks_;
  const Fragments& sums_;
  std::vector<Row> rows_;
};

}  // namespace fusion_cache::codegen
