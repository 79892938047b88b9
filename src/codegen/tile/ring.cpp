#include "codegen/tile/ring.hpp"

#include "codegen/isa/hopper.hpp"

namespace fusion_cache::codegen {
namespace {

/// What a producer keeps when it gives registers to the consumers.
std::int64_t producer_registers(std::int64_t consumers) { return consumers == 2 ? 40 : 32; }

}  // namespace

SharedRing::SharedRing(KernelWriter& kernel, LocalMemory& memory, std::int64_t stages, std::int64_t stage_bytes)
    : kernel_(kernel),
      stages_(stages),
      stage_bytes_(stage_bytes),
      start_(memory.take(stages * stage_bytes)),
      reading_(kernel.declare({DType::U32}, "reading", " = 0")),
      writing_(kernel.declare({DType::U32}, "writing", " = 0")) {}

void SharedRing::step(const std::string& cursor) {
  kernel_.line("{0} = {0} == {1} ? 0 : {0} + {2};", cursor, (stages_ - 1) * stage_bytes_, stage_bytes_);
}

void SharedRing::fill(const std::string& condition, const std::function<void(const std::string&)>& copy) {
  {
    const auto more = kernel_.only_if({condition});
    copy(start_ + " + " + writing_);
  }
  kernel_.statement(ptx::cp_async_commit_group());
  step(writing_);
}

void SharedRing::await(std::int64_t still_in_flight) {
  kernel_.statement(ptx::cp_async_wait_group(still_in_flight));
  kernel_.barrier();
}

WarpGroups::WarpGroups(KernelWriter& kernel, std::int64_t consumers)
    : kernel_(kernel),
      consumers_(consumers),
      item_(kernel.let_word("item", "get_local_id(0)")),
      warp_(kernel.declare({DType::U32}, "warp")) {
  kernel.statement(ptx::shfl_first(warp_, fmt::format("{} / {}", item_, ptx::kWarp)));
}

std::int64_t WarpGroups::group_size(std::int64_t consumers) { return (consumers + 1) * ptx::kWarpGroup; }

std::int64_t WarpGroups::most_registers(std::int64_t consumers, bool rebalances) {
  // A multiprocessor has 64 K of them, which come in eights.
  const std::int64_t at_start = std::min<std::int64_t>(65536 / group_size(consumers) / 8 * 8, 248);
  if (!rebalances || consumers == 1) return at_start;
  return at_start + (at_start - producer_registers(consumers)) / consumers / 8 * 8;
}

Copiers WarpGroups::copiers() const { return {item_, ptx::kWarpGroup}; }

void WarpGroups::run(bool rebalances, const std::function<void()>& produce, const std::function<void()>& consume) {
  rebalances = rebalances && consumers_ > 1;
  kernel_.barrier();
  {
    const auto producer = kernel_.block("if ({} < 4)", warp_);
    if (rebalances) kernel_.statement(ptx::setmaxnreg_dec(producer_registers(consumers_)));
    produce();
    kernel_.statement(ptx::cp_async_wait_all());
  }
  const auto others = kernel_.block("else");
  if (rebalances) kernel_.statement(ptx::setmaxnreg_inc(most_registers(consumers_, true)));
  consume();
}

HandoverRing::HandoverRing(KernelWriter& kernel, const WarpGroups& groups, std::string start, LocalMemory& memory,
                           std::int64_t stages, std::int64_t stage_bytes)
    : kernel_(kernel),
      item_(groups.item()),
      stages_(stages),
      stage_bytes_(stage_bytes),
      start_(std::move(start)),
      barriers_(memory.take(stages * kBarrierBytes)),
      stage_(kernel.declare({DType::U32}, "stage", " = 0")),
      phase_(kernel.declare({DType::U32}, "phase", " = 0")) {
  const auto one_each = kernel.block("if ({} < {})", item_, stages);
  kernel.statement(ptx::mbarrier_init(barrier(item_, false), ptx::kWarpGroup));
  kernel.statement(ptx::mbarrier_init(barrier(item_, true), groups.consumers() * ptx::kWarpGroup / ptx::kWarp));
}

std::string HandoverRing::barrier(const std::string& stage, bool says_empty) const {
  return fmt::format("{} + {} * {}{}", barriers_, stage, kBarrierBytes, says_empty ? " + 8" : "");
}

std::string HandoverRing::address(const std::string& stage) const {
  return stages_ == 1 ? start_ : fmt::format("{} + {} * {}", start_, stage, stage_bytes_);
}

void HandoverRing::advance() {
  if (stages_ == 1) return kernel_.line("{} ^= 1;", phase_);
  kernel_.line("if (++{0} == {1}) {0} = 0, {2} ^= 1;", stage_, stages_, phase_);
}

void HandoverRing::fill(bool is_asynchronous, const std::function<void(const std::string&)>& copy) {
  // The phase before the first counts as ended, so the first round does not wait.
  kernel_.statement(ptx::mbarrier_wait(barrier(stage_, true), phase_ + " ^ 1"));
  copy(kernel_.let_word("address", "{}", address(stage_)));
  if (is_asynchronous) {
    kernel_.statement(ptx::mbarrier_arrive_after_copies(barrier(stage_, false)));
  } else {
    kernel_.statement(ptx::mbarrier_hold_for_copies(barrier(stage_, false)));
    kernel_.statement(ptx::mbarrier_arrive(barrier(stage_, false)));
  }
  advance();
}

std::string HandoverRing::await() {
  kernel_.statement(ptx::mbarrier_wait(barrier(stage_, false), phase_));
  kernel_.statement(ptx::fence_proxy_async());
  std::string stage = kernel_.let_word("stage", "{}", stage_);
  advance();
  return stage;
}

void HandoverRing::release(const std::string& stage) {
  const auto one_lane = kernel_.block("if ({} % {} == 0)", item_, ptx::kWarp);
  kernel_.statement(ptx::mbarrier_arrive(barrier(stage, true)));
}

}  // namespace fusion_cache::codegen
