#pragma once

#include <algorithm>
#include <array>

// A server lists nothing, so each shelf has an index of its bundles. docs/remote-format.md describes it.

#include <functional>
#include <vector>

#include "base/hash.hpp"
#include "opencl/device.hpp"
#include "remote/shelf.hpp"

namespace fusion_cache::remote {

inline constexpr std::size_t kLargestIndex = 16'000'000;

/// What a bundle is for.
struct Subject {
  Hash id;      ///< of a fusion, or of a program's source
  Hash device;  ///< of the device's model for a fusion, and of its architecture for a program

  [[nodiscard]] bool is_for(const opencl::Device& one) const {
    // Release 0.1.0 had the device's name for its model.
    return std::ranges::any_of(std::array{&one.model, &one.architecture, &one.name, &one.former_architecture},
                               [&](const std::string* key) { return device == Hash::of(*key); });
  }
  auto operator<=>(const Subject&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.id, self.device); }
};

struct Index {
  struct Entry {
    Subject subject;
    Hash bundle;  ///< of its bytes
    std::uint64_t bytes = 0;

    [[nodiscard]] std::string name() const { return "bundle-" + bundle.hex(); }
    bool operator==(const Entry&) const = default;
    static void fields(auto& self, auto& archive) { archive(self.subject, self.bundle, self.bytes); }
  };

  std::uint64_t version = 0;
  /// In the order in which they were pushed. Pushes that overlap leave several for one subject.
  std::vector<Entry> entries = {};

  static void fields(auto& self, auto& archive) { archive(self.version, self.entries); }
};

/// In one request. Nothing where nothing has been pushed.
std::optional<Index> read_index(Shelf& shelf);
/// For a writer. It also finds a version that a push did not live to announce, and does without a damaged one.
Index newest_index(Shelf& shelf);
/// Applies `change` to the newest version, perhaps several times. No change that others make meanwhile is lost.
void update_index(Shelf& shelf, const std::function<void(Index&)>& change);

}  // namespace fusion_cache::remote
