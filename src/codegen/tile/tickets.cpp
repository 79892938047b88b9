#include "codegen/tile/tickets.hpp"

#include <fmt/core.h>

#include "base/collections.hpp"
#include "codegen/isa/cpu.hpp"
#include "codegen/isa/ptx.hpp"

namespace fusion_cache::codegen {
namespace {

using ptx::kLineBytes;

/// Each counter has a cache line to itself, so that waiting for one does not slow another.
constexpr std::int64_t kCounterSpacing = kLineBytes / 4;
constexpr std::string_view kFullBarrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);";

}  // namespace

std::int64_t Tickets::counter_bytes(std::size_t phases) { return static_cast<std::int64_t>(phases + 1) * kLineBytes; }

std::string Tickets::counter_before(const std::string& phase) {
  return fmt::format("counters + {} * {}", phase, kCounterSpacing);
}

std::string Tickets::take(const std::string& name) const {
  if (is_serial()) return fmt::format("  const uint {} = atomic_inc(counters);\n", name);
  return fmt::format(R"(  local uint taken;
  if (get_local_id(0) == 0) taken = atomic_inc(counters);
  barrier(CLK_LOCAL_MEM_FENCE);
  const uint {} = taken;
)",
                     name);
}

std::string Tickets::fetch_share(const std::string& array, std::int64_t bytes, const std::string& group,
                                 const std::string& groups) {
  // A CPU's few threads seldom wait.
  if (!has_ptx()) return "";
  const std::string function = functions_.define(
      "void", "fetch_share", "const global uchar* array, uint lines, uint group, uint groups",
      fmt::format("const uint share = (lines + groups - 1) / groups;\n"
                  "const uint end = min((group + 1) * share, lines);\n"
                  "#pragma unroll 1\n"
                  "for (uint line = group * share + get_local_id(0); line < end; line += {})\n  {}",
                  group_size_, ptx::prefetch_l2(fmt::format("array + (ulong)line * {}", kLineBytes))));
  return fmt::format("  {}((const global uchar*){}, {}, {}, {});\n", function, array, divide_up(bytes, kLineBytes),
                     group, groups);
}

std::string Tickets::await(const std::string& counter, const std::string& awaited) {
  std::string body = has_ptx() ? ptx::await_word("counter", "awaited")
                               : fmt::format("while ({} < awaited) continue;", cpu::load_acquire("counter"));
  if (!is_serial()) body = fmt::format("if (get_local_id(0) == 0) {{\n{}\n}}\n{}", body, kFullBarrier);
  return fmt::format("  {}({}, {});\n",
                     functions_.define("void", "await_count", "global uint* counter, uint awaited", body), counter,
                     awaited);
}

std::string Tickets::count(const std::string& phase, std::size_t phases, const std::string& last_groups) const {
  const std::string counter = counter_before("(" + phase + " + 1)");
  const std::string increment =
      has_ptx() ? ptx::atom_inc_release("done", counter) : "done = " + cpu::increment_release(counter) + ";";
  return fmt::format(R"({0}  if (get_local_id(0) == 0) {{
    uint done;
    {1}
    if ({2} == {3} && done + 1 == {4}) {{
      for (int i = 0; i <= {5}; ++i) counters[i * {6}] = 0;
    }}
  }}
)",
                     is_serial() ? "" : fmt::format("  {}\n", kFullBarrier), increment, phase, phases - 1, last_groups,
                     phases, kCounterSpacing);
}

}  // namespace fusion_cache::codegen
