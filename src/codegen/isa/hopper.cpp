#include "codegen/isa/hopper.hpp"

#include <fmt/core.h>
#include "base/collections.hpp"
#include "base/text.hpp"
#include "program/program.hpp"

namespace fusion_cache::codegen::ptx {
namespace {

std::string statement(const std::string& instruction, const std::vector<std::string>& words = {}) {
  return fmt::format(R"(asm volatile("{}" :: {} : "memory");)", instruction, bound("r", words));
}

std::string only_for_sm90a(std::string_view instruction) {
  return fmt::format("{}{}", program::kSm90aMark, instruction);
}

/// "{%3, %4, %5}".
std::string places(std::size_t first, std::size_t count) {
  return "{" + join(tabulated(count, [&](std::size_t i) { return fmt::format("%{}", first + i); })) + "}";
}

}  // namespace

std::string require_sm90a() { return statement(only_for_sm90a("")); }

std::string mbarrier_init(const std::string& barrier, std::int64_t count) {
  return statement(fmt::format("mbarrier.init.shared::cta.b64 [%0], {};", count), {barrier});
}

std::string mbarrier_arrive(const std::string& barrier) {
  return statement("mbarrier.arrive.shared::cta.b64 _, [%0];", {barrier});
}

std::string mbarrier_arrive_after_copies(const std::string& barrier) {
  return statement("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];", {barrier});
}

std::string mbarrier_hold_for_copies(const std::string& barrier) {
  return statement("cp.async.mbarrier.arrive.shared::cta.b64 [%0];", {barrier});
}

std::string mbarrier_wait(const std::string& barrier, const std::string& parity) {
  return statement("{ .reg .pred p; WAIT: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra WAIT; }",
                   {barrier, parity});
}

std::string fence_proxy_async() { return statement("fence.proxy.async.shared::cta;"); }

std::string bar_sync(const std::string& number, std::int64_t count) {
  return statement(fmt::format("bar.sync %0, {};", count), {number});
}

std::string bar_arrive(const std::string& number, std::int64_t count) {
  return statement(fmt::format("bar.arrive %0, {};", count), {number});
}

std::string bar_any(const std::string& result, std::int64_t number, std::int64_t count, const std::string& condition) {
  return fmt::format(
      R"(asm volatile("{{ .reg .pred p; setp.ne.b32 p, %1, 0; bar.red.or.pred p, {}, {}, p; selp.b32 %0, 1, 0, p; }}"
    : "=r"({}) : "r"((int)({})) : "memory");)",
      number, count, result, condition);
}

std::string setmaxnreg_dec(std::int64_t registers) {
  return statement(only_for_sm90a(fmt::format("setmaxnreg.dec.sync.aligned.u32 {};", registers)));
}

std::string setmaxnreg_inc(std::int64_t registers) {
  return statement(only_for_sm90a(fmt::format("setmaxnreg.inc.sync.aligned.u32 {};", registers)));
}

std::string matrix_descriptor(const std::string& local_address, std::int64_t panel_bytes) {
  // Lengths are in units of 16 bytes. The high word has the 128-byte swizzle, and the step to the next eight lines.
  constexpr std::uint32_t kHigh = 1U << 30 | 1024 / 16;
  return fmt::format("upsample({:#x}u, ({}) / 16 + {:#x}u)", kHigh, local_address, panel_bytes / 16 << 16);
}

std::string wgmma(const Wgmma& product) {
  const std::size_t sums = product.sums.size();
  const bool is_in_registers = product.left.size() > 1;
  const auto flag = [](Layout layout) { return layout == Layout::Transposed ? ", 1" : ", 0"; };
  const std::string instruction =
      fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, %{4}, {5:d}, 1, 1{6}{7};", 2 * sums,
                  name_of(product.type), places(0, sums), is_in_registers ? places(sums, 4) : fmt::format("%{}", sums),
                  sums + product.left.size(), product.adds, is_in_registers ? "" : flag(product.left_layout),
                  flag(product.right_layout));
  return fmt::format(R"(asm volatile("{}"
    : {}
    : {}, "l"({}) : "memory");)",
                     only_for_sm90a(instruction), bound(product.adds ? "+f" : "=f", product.sums),
                     bound(is_in_registers ? "r" : "l", product.left), product.right);
}

std::string wgmma_fence() { return statement(only_for_sm90a("wgmma.fence.sync.aligned;")); }
std::string wgmma_commit_group() { return statement(only_for_sm90a("wgmma.commit_group.sync.aligned;")); }

std::string wgmma_wait_group(std::int64_t still_in_flight) {
  return statement(only_for_sm90a(fmt::format("wgmma.wait_group.sync.aligned {};", still_in_flight)));
}

std::string pin_float(const std::string& variable) {
  return fmt::format(R"(asm volatile("" : "+f"({}) :: "memory");)", variable);
}

std::string pin_word(const std::string& variable) {
  return fmt::format(R"(asm volatile("" : "+r"({}) :: "memory");)", variable);
}

}  // namespace fusion_cache::codegen::ptx
