#include "codegen/isa/ptx.hpp"

#include <fmt/core.h>

#include <span>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::codegen::ptx {

std::string bound(std::string_view constraint, std::span<const std::string> operands) {
  return join(
      mapped(operands, [&](const std::string& operand) { return fmt::format("\"{}\"({})", constraint, operand); }));
}

std::string ex2_approx_ftz(const std::string& result, const std::string& x) {
  return fmt::format(R"(asm("ex2.approx.ftz.f32 %0, %1;" : "=f"({}) : "f"({}));)", result, x);
}

std::string ld_global_cs(const std::vector<std::string>& words, const std::string& pointer) {
  const std::size_t count = words.size();
  const auto places = tabulated(count, [](std::size_t i) { return fmt::format("%{}", i); });
  return fmt::format(R"(asm volatile("ld.global.cs{}.b32 {{{}}}, [%{}];" : {} : "l"({}));)",
                     count == 1 ? "" : fmt::format(".v{}", count), join(places), count, bound("=r", words), pointer);
}

std::string prefetch_l2(const std::string& pointer) {
  return fmt::format(R"(asm volatile("prefetch.global.L2 [%0];" : : "l"({}));)", pointer);
}

std::string await_word(const std::string& pointer, const std::string& least) {
  // Each load that acquires would empty the L1 cache under the groups that are at work, so only the last one does.
  return fmt::format(R"(uint seen;
for (;;) {{
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"({0}) : "memory");
  if (seen >= {1}) break;
  asm volatile("nanosleep.u32 100;");
}}
asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"({0}) : "memory");)",
                     pointer, least);
}

std::string atom_inc_release(const std::string& old, const std::string& pointer) {
  return fmt::format(R"(asm volatile("atom.release.gpu.global.add.u32 %0, [%1], 1;" : "=r"({}) : "l"({}) : "memory");)",
                     old, pointer);
}

std::string shfl_bfly(const std::string& result, const std::string& word, const std::string& mask) {
  return fmt::format(R"(asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"({}) : "r"({}), "r"({}));)", result,
                     word, mask);
}

std::string shfl_first(const std::string& result, const std::string& word) {
  return fmt::format(R"(asm volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"({}) : "r"({}));)", result, word);
}

std::string vote_any(const std::string& result, const std::string& condition) {
  return R"(asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; vote.sync.any.pred p, p, -1; selp.b32 %0, 1, 0, p; }")" +
         fmt::format(R"( : "=r"({}) : "r"((int)({})));)", result, condition);
}

std::string cvt_from_f16x2(const std::string& low, const std::string& high, const std::string& word) {
  return R"(asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }")" +
         fmt::format(R"( : "=f"({}), "=f"({}) : "r"({}));)", low, high, word);
}

std::string cvt_to_pair(DType type, const std::string& word, const std::string& low, const std::string& high) {
  return fmt::format(R"(asm("cvt.rn.{}x2.f32 %0, %1, %2;" : "=r"({}) : "f"({}), "f"({}));)", name_of(type), word, high,
                     low);
}

std::string cp_async_16(const std::string& local_address, const std::string& source, const std::string& is_inside) {
  constexpr std::string_view kCopy = "cp.async.cg.shared.global.L2::128B [%0], [%1], 16";
  if (is_inside.empty())
    return fmt::format(R"(asm volatile("{};" :: "r"({}), "l"({}) : "memory");)", kCopy, local_address, source);
  return fmt::format(R"(asm volatile("{{ .reg .pred p; setp.eq.b32 p, %2, 0; {}, p; }}"
    :: "r"({}), "l"({}), "r"((int)({})) : "memory");)",
                     kCopy, local_address, source, is_inside);
}

std::string cp_async_wait_all() { return R"(asm volatile("cp.async.wait_all;" ::: "memory");)"; }

std::string cp_async_commit_group() { return R"(asm volatile("cp.async.commit_group;" ::: "memory");)"; }

std::string cp_async_wait_group(std::int64_t still_in_flight) {
  return fmt::format(R"(asm volatile("cp.async.wait_group {};" ::: "memory");)", still_in_flight);
}

std::string ldmatrix_x4(const Registers<4>& fragment, const std::string& local_address, Layout layout) {
  return fmt::format(R"(asm volatile("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
    : {} : "r"({}) : "memory");)",
                     layout == Layout::Transposed ? ".trans" : "", bound("=r", fragment), local_address);
}

std::string mma_m16n8k16(DType type, const Registers<4>& sums, const Registers<4>& a, const Registers<2>& b) {
  return fmt::format(R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {1};"
    : {2}
    : {3},
      {4});)",
                     name_of(type), "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}", bound("+f", sums),
                     bound("r", a), bound("r", b));
}

std::string and_xor(const std::string& result, const Registers<3>& operands) {
  return fmt::format(R"(asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"({}) : {});)", result, bound("r", operands));
}

std::string fma_pair(DType type, const std::string& result, const Registers<3>& operands) {
  return fmt::format(R"(asm("fma.rn.{}x2 %0, %1, %2, %3;" : "=r"({}) : {});)", name_of(type), result,
                     bound("r", operands));
}

std::string bar_warp_sync() { return R"(asm volatile("bar.warp.sync -1;" ::: "memory");)"; }

}  // namespace fusion_cache::codegen::ptx
