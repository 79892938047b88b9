#pragma once

// Quantised weights that NVIDIA's GPUs unpack two at a time, in the arithmetic of their own narrow type. A conversion
// from an integer would take four times as long as reading it.

#include "codegen/emit/emitter.hpp"

namespace fusion_cache::codegen {

/// A factor that is `(code + offset - zero) * scale`, where each byte holds one or two codes. The difference is exact
/// in the factor's type, so the one rounding gives the same bits as the factor's own expression.
class Codes {
 public:
  /// For runs of `plan::kUnpackedRun` along the depth, each with one scale and one zero point.
  static std::optional<Codes> of(const KernelSpec& spec, plan::ValueId factor);

  /// One run, in registers.
  struct Loaded {
    std::vector<std::string> words;
    std::string bias;
    std::string scale;
  };

  /// `start` is the site of the run's first element. With `once`, the caches drop the codes first.
  Loaded load(Emitter& emitter, const Site& start, bool once) const;
  /// The run's weights, two to a word, in an order of their own.
  std::vector<std::string> unpack(KernelWriter& kernel, const Loaded& run) const;
  /// The other factor's run in that order, from words that hold it in its own.
  std::vector<std::string> reorder(KernelWriter& kernel, const std::vector<std::string>& words) const;

 private:
  [[nodiscard]] bool fit(const plan::Nest& nest, plan::ValueId steps);
  [[nodiscard]] std::int64_t in_word() const { return 32 / bits_; }
  /// The bits of the power of two whose last place is 1. With a code in its low bits, it is their sum.
  [[nodiscard]] std::uint32_t base() const { return type_ == DType::F16 ? 0x6400 : 0x4300; }

  DType type_ = DType::F16;
  plan::ValueId bytes_ = 0;
  plan::ValueId scale_ = 0;
  std::optional<plan::ValueId> zero_;
  std::int64_t bits_ = 8;
  std::int64_t swap_ = 0;  // 1 where a byte's high half comes first
  std::int64_t flip_ = 0;  // the sign bit of signed codes
  double offset_ = 0;
};

}  // namespace fusion_cache::codegen
