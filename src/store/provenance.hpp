#pragma once

#include <string>

#include "base/hash.hpp"

namespace fusion_cache::store {

/// What a kernel's results were compared with.
struct Judge {
  /// The numbers are stored and never change.
  enum class Kind : std::uint8_t {
    Unknown = 0,    ///< in a record of format 1
    Evaluator = 1,  ///< the reference evaluator, for a generated kernel
    Default = 2,    ///< the kernel's own default configuration
    Given = 3,      ///< a reference kernel, or expected values
    Callback = 4,   ///< a function of the program that described the kernel
  };

  Kind kind = Kind::Unknown;
  Hash thresholds = {};  ///< of a T1 file's, and of its random ranges, which are no part of its ID

  /// Only a callback is not stored, so only it can be missing later.
  [[nodiscard]] bool outranks(const Judge& other) const {
    return kind == Kind::Callback && other.kind != Kind::Callback;
  }
  /// Whether what this judge accepted needs no look by `other`.
  [[nodiscard]] bool satisfies(const Judge& other) const { return *this == other || outranks(other); }
  [[nodiscard]] std::string_view name() const;

  bool operator==(const Judge&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.kind, self.thresholds); }
};

/// Where a verdict on a kernel was reached, and by which judge. Format 1 stored only the driver.
struct Provenance {
  std::string driver = {};
  std::string driver_version = {};
  std::string architecture = {};  ///< with the driver's flags
  Judge judge = {};

  [[nodiscard]] bool has_compiler_of(const Provenance& other) const {
    return driver == other.driver && driver_version == other.driver_version && architecture == other.architecture;
  }

  bool operator==(const Provenance&) const = default;
  /// Records hold the driver earlier, where format 1 had it.
  static void later_fields(auto& self, auto& archive) { archive(self.driver_version, self.architecture, self.judge); }
};

}  // namespace fusion_cache::store
