#pragma once

#include "codegen/emit/functions.hpp"

namespace fusion_cache::codegen {

/// The statements by which the groups of a persistent kernel take their turns. They use the kernel's `counters`: first
/// that of the tickets, then the groups that each phase has finished.
class Tickets {
 public:
  Tickets(Functions& functions, std::int64_t group_size) : functions_(functions), group_size_(group_size) {}

  static std::int64_t counter_bytes(std::size_t phases);
  /// A pointer to the counter of the phase before.
  static std::string counter_before(const std::string& phase);

  /// Declares the group's ticket.
  [[nodiscard]] std::string take(const std::string& name) const;
  /// Starts to bring one group's share of an array into the device's cache.
  std::string fetch_share(const std::string& array, std::int64_t bytes, const std::string& group,
                          const std::string& groups);
  /// Waits until the counter reaches `awaited`. The group then sees all that the counted ones wrote.
  std::string await(const std::string& counter, const std::string& awaited);
  /// Counts the group as done. The last one of the last phase clears the counters for the next launch.
  [[nodiscard]] std::string count(const std::string& phase, std::size_t phases, const std::string& last_groups) const;

 private:
  [[nodiscard]] bool is_serial() const { return functions_.target().runs_groups_serially(); }
  [[nodiscard]] bool has_ptx() const { return functions_.target().compute_capability > 0; }

  Functions& functions_;
  std::int64_t group_size_;
};

}  // namespace fusion_cache::codegen
