#pragma once

// Rings of stages in local memory, which let copies run ahead of the tensor cores.

#include "codegen/tile/slab.hpp"

namespace fusion_cache::codegen {

/// A ring for a group in which every work-item both copies and multiplies.
class SharedRing {
 public:
  SharedRing(KernelWriter& kernel, LocalMemory& memory, std::int64_t stages, std::int64_t stage_bytes);

  /// Fills the next stage, if the condition holds. Every work-item must have left that stage.
  void fill(const std::string& condition, const std::function<void(const std::string& address)>& copy);
  /// Waits until all but this many of the fills have landed, and for the whole group.
  void await(std::int64_t still_in_flight);
  /// The stage that is being read.
  [[nodiscard]] std::string address() const { return start_ + " + " + reading_; }
  void advance() { step(reading_); }
  /// Forgets the fills that nothing has read.
  void restart() { kernel_.line("{} = {};", writing_, reading_); }

 private:
  void step(const std::string& cursor);

  KernelWriter& kernel_;
  std::int64_t stages_;
  std::int64_t stage_bytes_;
  std::string start_;
  std::string reading_;
  std::string writing_;
};

/// Hopper's warp groups in their roles: the first copies, and the others multiply.
class WarpGroups {
 public:
  /// Declares each work-item's role.
  WarpGroups(KernelWriter& kernel, std::int64_t consumers);

  static std::int64_t group_size(std::int64_t consumers);
  /// What each of the consumers' work-items can have, with or without taking registers from the producer.
  static std::int64_t most_registers(std::int64_t consumers, bool rebalances);

  /// Writes the two roles, after the rings that they use have been made.
  void run(bool rebalances, const std::function<void()>& produce, const std::function<void()>& consume);

  [[nodiscard]] std::int64_t consumers() const { return consumers_; }
  [[nodiscard]] Copiers copiers() const;
  [[nodiscard]] const std::string& item() const { return item_; }
  /// These count from the first consumer.
  [[nodiscard]] std::string consumer() const { return "(" + warp_ + " / 4 - 1)"; }
  [[nodiscard]] std::string warp() const { return "(" + warp_ + " - 4)"; }

 private:
  KernelWriter& kernel_;
  std::int64_t consumers_;
  std::string item_;
  std::string warp_;
};

/// A ring between a producer and its consumers. Each stage has an mbarrier that says it is full, and one that says it
/// is empty. Either role moves its own cursor.
class HandoverRing {
 public:
  static constexpr std::int64_t kBarrierBytes = 16;  ///< for each stage

  /// `start` has room for the stages, and `memory` gives that for the barriers.
  HandoverRing(KernelWriter& kernel, const WarpGroups& groups, std::string start, LocalMemory& memory,
               std::int64_t stages, std::int64_t stage_bytes);

  /// The producer waits for the next stage to be empty, fills it, and moves on.
  void fill(bool is_asynchronous, const std::function<void(const std::string& address)>& copy);
  /// A consumer waits for the next stage to be full, moves on, and gets that stage's number.
  std::string await();
  [[nodiscard]] std::string address(const std::string& stage) const;
  /// A consumer's multiplications have finished with the stage.
  void release(const std::string& stage);

 private:
  [[nodiscard]] std::string barrier(const std::string& stage, bool says_empty) const;
  void advance();

  KernelWriter& kernel_;
  std::string item_;
  std::int64_t stages_;
  std::int64_t stage_bytes_;
  std::string start_;
  std::string barriers_;
  std::string stage_;
  std::string phase_;
};

}  // namespace fusion_cache::codegen
