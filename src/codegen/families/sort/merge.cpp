// Sorts, as merges in which each element finds its own place. The first kernel ranks an element within a short run by
// counting. Each later one merges several runs, by a binary search in each of the others. So no work-item waits for
// another, and equal elements keep their order.

#include "base/collections.hpp"
#include "codegen/emit/emitter.hpp"
#include "codegen/families/families.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Variable;

constexpr std::int64_t kGroup = 128;

struct MergeConfig {
  static constexpr std::string_view kFamily = "merge_sort";

  std::int64_t run = 1;   ///< the elements that are ranked by counting
  std::int64_t ways = 1;  ///< the runs that one kernel merges

  static void keys(auto& self, const auto& visit) {
    visit("run", self.run);
    visit("ways", self.ways);
  }
};

struct Rules {
  const KernelSpec& spec;
  std::int64_t length = spec.most(spec.domain().columns);

  [[nodiscard]] static bool is_legal(const MergeConfig& /*config*/) { return true; }
  [[nodiscard]] bool is_sensible(const MergeConfig& c) const {
    return (c.run == 8 || c.run < 4 * length) && (c.ways == 2 || c.run * c.ways < 2 * length);
  }
  /// A launch costs a GPU more than a few searches do.
  [[nodiscard]] double penalty(const MergeConfig& c) const {
    const bool is_serial = spec.target.runs_groups_serially();
    return log2_distance(c.run, is_serial ? 32 : 128) / 2 + log2_distance(c.ways, is_serial ? 4 : 8);
  }
};

std::vector<Config> space(const KernelSpec& spec) {
  return enumerate<MergeConfig>({{&MergeConfig::run, {8, 32, 128}}, {&MergeConfig::ways, {2, 4, 8}}}, Rules{spec});
}

/// One kernel of a sort. Between kernels, the keys and their columns lie in one of two halves of scratch memory.
class MergePass {
 public:
  MergePass(ProgramWriter& program, std::int64_t number)
      : spec_(program.spec()),
        number_(number),
        kernel_(program, fmt::format("sort_{}", number)),
        emitter_(kernel_, spec_.nest),
        result_(spec_.nest.all(plan::Value::Kind::Sort).at(0)),
        sort_(spec_.nest.values[result_]),
        key_{spec_.nest.values[sort_.operands[0]].type},
        count_(spec_.domain().rows * spec_.domain().columns) {}

  /// From sorted runs of `run` elements, or of 1 in the first pass, to runs of `merged`.
  void write(std::int64_t run, std::int64_t merged) {
    const bool is_serial = spec_.target.runs_groups_serially();
    const std::int64_t tasks = cpu_tasks(spec_.most(count_) * 32, 256);
    // Intel's CPU compiler crashes as it vectorises these loops for bytes. With this hint, it leaves them alone.
    if (spec_.target.is_cpu && !spec_.target.needs_dry_run && size_of(key_.type) == 1)
      kernel_.add_attribute("vec_type_hint(float4)");
    if (is_serial) {
      const auto share = loop_over_share(kernel_, "element", count_, tasks);
      place(run, merged);
    } else {
      kernel_.let_index("element", "get_global_id(0)");
      const auto inside = kernel_.block("if (element < {})", kernel_.size(count_));
      place(run, merged);
    }
    const std::int64_t group = std::min(kGroup, spec_.target.max_group);
    is_serial ? kernel_.finish(tasks, 1) : kernel_.finish(ceil_divide(count_, group), group);
  }

  /// A key and a column take up to 8 bytes each.
  static Size scratch_bytes(const plan::Domain& domain) { return domain.rows * domain.columns * 32; }

 private:
  /// `which` is 0 for the keys and 1 for the columns.
  std::string held(std::int64_t pass, std::int64_t which, const std::string& column) {
    return fmt::format("((global {}*)(scratch + {}))[row * {} + {}]", which == 0 ? key_.name() : kernel_.index_type(),
                       kernel_.signed_size(count_ * ((pass % 2 * 2 + which) * 8)), kernel_.size(spec_.domain().columns),
                       column);
  }

  std::string key_at(const std::string& column) {
    return number_ == 0 ? emitter_.value(sort_.operands[0], row_.with(Variable::Column, column))
                        : kernel_.let(key_, "key", held(number_ - 1, 0, column));
  }

  /// Whether `other` goes before `own`. Of equal keys, the earlier does.
  [[nodiscard]] std::string precedes(const std::string& other, const std::string& own,
                                     const std::string& is_earlier) const {
    const auto is_before = [&](std::string a, std::string b) {
      if (sort_.constant.bits != 0) std::swap(a, b);
      return fmt::format(
          fmt::runtime(ir::is_float(key_.type) ? "(({0} < {1}) | (({1} != {1}) & ({0} == {0})))" : "({0} < {1})"), a,
          b);
    };
    return fmt::format("({} ? !{} : {})", is_earlier, is_before(own, other), is_before(other, own));
  }

  void place(std::int64_t run, std::int64_t merged) {
    const std::string index = kernel_.index_type();
    const std::string length = kernel_.size(spec_.domain().columns);
    row_ = Site().with(Variable::Row, kernel_.let_index("row", "element / {}", length));
    const std::string own = key_at(kernel_.let_index("column", "element - row * {}", length));
    kernel_.let_index("first", "column / {0} * {0}", kernel_.size(merged));
    kernel_.let_index("end", "min(({0})(first + {1}), ({0}){2})", index, kernel_.size(merged), length);
    kernel_.declare({spec_.index_type}, "rank", " = first");
    {
      const auto runs = kernel_.block("for ({} start = first; start < end; start += {})", index, run);
      number_ == 0 ? kernel_.line("rank += {};", precedes(key_at("start"), own, "start < column")) : search(run, own);
    }
    const std::string source = number_ == 0 ? "column" : held(number_ - 1, 1, "column");
    if (merged < spec_.most(spec_.domain().columns)) {
      kernel_.line("{} = {};", held(number_, 0, "rank"), own);
      return kernel_.line("{} = {};", held(number_, 1, "rank"), source);
    }
    const Site site = row_.with(Variable::Column, "rank");
    emitter_.define(result_, site, kernel_.let({DType::I64}, "source", source));
    emitter_.store(spec_.nest.stores, site);
  }

  /// Adds to the rank the elements of the run at `start` that go first.
  void search(std::int64_t run, const std::string& own) {
    kernel_.line("if (start == column / {0} * {0}) {{ rank += column - start; continue; }}", run);
    kernel_.let_index("last", "min(({0})(start + {1}), end) - 1", kernel_.index_type(), run);
    kernel_.declare({spec_.index_type}, "next", " = start");
    {
      const auto steps = kernel_.block("for ({} step = {}; step > 0; step /= 2)", kernel_.index_type(), run);
      kernel_.let_index("probe", "next + step - 1");
      const std::string other = key_at("min(probe, last)");
      kernel_.line("next += (probe <= last) & {} ? step : 0;", precedes(other, own, "start < column"));
    }
    kernel_.line("rank += next - start;");
  }

  const KernelSpec& spec_;
  std::int64_t number_;
  KernelWriter kernel_;
  Emitter emitter_;
  plan::ValueId result_;
  const plan::Value& sort_;
  Vector key_;
  Size count_;
  Site row_;
};

void write(ProgramWriter& program, const MergeConfig& config) {
  const std::int64_t length = program.spec().most(program.spec().domain().columns);
  if (length > config.run) program.use_scratch(MergePass::scratch_bytes(program.spec().domain()));
  MergePass(program, 0).write(1, config.run);
  for (std::int64_t run = config.run, number = 1; run < length; run *= config.ways)
    MergePass(program, number++).write(run, std::min(run * config.ways, length));
}

}  // namespace

Family sort_merge_family() {
  return {plan::Domain::Kind::Sort,        MergeConfig::kFamily, any_target, space,
          write_typed<MergeConfig, write>, /*version=*/1};
}

}  // namespace fusion_cache::codegen
