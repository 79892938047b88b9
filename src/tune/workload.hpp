#pragma once

#include "ir/signature.hpp"
#include "program/program.hpp"
#include "reference/estimate.hpp"

namespace fusion_cache::tune {

/// The tuner's own data for one kernel at one set of sizes, with the answers that a candidate must give.
struct Workload {
  struct Sample {
    std::int64_t first = 0;
    std::vector<reference::Estimate> values;
    static void fields(auto& self, auto& archive) { archive(self.first, self.values); }
  };

  struct Buffer {
    std::string name;
    DType type{};
    std::int64_t elements = 0;
    std::string pattern = {};  ///< repeated to fill it; an output without one is poisoned
    bool is_output = false;
    std::vector<Sample> samples = {};
    std::string expected = {};  ///< repeated, and compared within `tolerance`

    [[nodiscard]] std::int64_t bytes() const { return elements * ir::bytes_of(type); }
    static void fields(auto& self, auto& archive) {
      archive(self.name, self.type, self.elements, self.pattern, self.is_output, self.samples, self.expected);
    }
  };

  std::vector<std::int64_t> symbols;
  std::vector<Buffer> buffers = {};
  std::vector<ir::Number> scalars = {};
  /// Its outputs are expected of those buffers that have no other answer.
  std::optional<program::Program> baseline = {};
  double tolerance = 0;

  /// Contiguous buffers of the signature's shapes, without contents.
  static Workload shaped(const ir::Signature& signature, std::span<const std::int64_t> sizes);
  [[nodiscard]] std::int64_t bytes() const;
  static void fields(auto& self, auto& archive) {
    archive(self.symbols, self.buffers, self.scalars, self.baseline, self.tolerance);
  }
};

struct RandomValues {
  double low = -2;                   ///< of floats, whose upper end is 2
  std::int64_t integer_limit = 256;  ///< of integers wider than a byte
};

/// Seeded values to repeat through a buffer. Their count is prime, so that no stride can line up with it.
std::string random_pattern(DType type, std::int64_t elements, std::uint64_t seed, const RandomValues& values = {});

}  // namespace fusion_cache::tune
