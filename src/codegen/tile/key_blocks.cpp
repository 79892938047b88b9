#include "codegen/tile/key_blocks.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::codegen {
namespace {

/// Only NVIDIA's compiler needs telling to leave the loop as it is, and Rusticl's aborts if it is told.
KernelWriter::Block do_while(KernelWriter& kernel) {
  if (kernel.functions().target().compute_capability > 0) return kernel.rolled("do");
  return kernel.block("do");
}

}  // namespace

KeyBlocks::KeyBlocks(Emitter& emitter, const Scores& scores, const AttentionTiling& tiling, const std::string& number,
                     Order order)
    : emitter_(emitter), kernel_(emitter.kernel()), scores_(scores), tile_n_(tiling.tile_n) {
  const plan::Domain& domain = kernel_.spec().domain();
  const ir::Size down = ceil_divide(domain.rows, tiling.tile_m);
  std::string layer = number;
  std::string top = "0";
  if (down != 1) {
    // The tiles of a batch run together, and share its keys in the cache.
    const std::string count = kernel_.size(down);
    const std::string turn = kernel_.let_index("turn", "{} % {}", number, count);
    layer = kernel_.let_index("layer", "{} / {}", number, count);
    top = order == Order::LastRowsFirst ? kernel_.let_index("top", "({} - 1 - {}) * {}", count, turn, tiling.tile_m)
                                        : kernel_.let_index("top", "({1} % 2 == 0 ? {0} - 1 - {1} / 2 : {1} / 2) * {2}",
                                                            count, turn, tiling.tile_m);
  }
  rows = Span::on(kernel_, domain.rows, top, tiling.tile_m);
  end_ = kernel_.size(ceil_divide(domain.keys, tile_n_));
  if (tiling.parts > 1) {
    may_be_idle_ = tiling.parts > divide_up(kernel_.spec().variant.least(domain.keys), tile_n_);
    part = kernel_.let_index("part", "{} % {}", layer, tiling.parts);
    layer = kernel_.let_index("batch", "{} / {}", layer, tiling.parts);
    first_ = kernel_.let({DType::I32}, "first_block", fmt::format("(ulong){} * {} / {}", end_, part, tiling.parts));
    end_ = fmt::format("(ulong){} * ({} + 1) / {}", end_, part, tiling.parts);
  }
  end_ = kernel_.let({DType::I32}, "end_block", end_);
  batch = Site().with(plan::Variable::Batch, layer);
  emitter.hoist({scores.value}, batch);
  if (scores.masks.empty()) return;
  row_range_.first = kernel_.let({DType::I32}, "first_row", top);
  row_range_.last =
      kernel_.let({DType::I32}, "last_row",
                  fmt::format("min({} + {}, (int){}) - 1", row_range_.first, tiling.tile_m, kernel_.size(domain.rows)));
}

Verdict KeyBlocks::shown(const std::string& first, const std::string& end) {
  const std::string count = kernel_.size(kernel_.spec().domain().keys);
  const Positions range{
      kernel_.let({DType::I32}, "first_key", fmt::format("{} * {}", first, tile_n_)),
      kernel_.let({DType::I32}, "last_key", fmt::format("min({} * {}, (int){}) - 1", grouped(end), tile_n_, count))};
  std::vector<std::string> all_show;
  std::vector<std::string> any_hides;
  for (const Scores::Mask& mask : scores_.masks) {
    const Verdict verdict = judge(emitter_, mask.condition, batch, row_range_, range);
    all_show.push_back(mask.shows ? verdict.always : verdict.never);
    any_hides.push_back(mask.shows ? verdict.never : verdict.always);
  }
  return {join(all_show, " && "), join(any_hides, " || ")};
}

/// Tries one block, then all the rest, and then searches by halves.
void KeyBlocks::skip_hidden(const std::string& cursor) {
  if (scores_.masks.empty()) return;
  const std::string leap = kernel_.declare({DType::I32}, "leap", " = " + (skips_.empty() ? "1" : skips_));
  const auto search = kernel_.rolled("for (int is_first = 1; {} > 0 && {}; is_first = 0)", leap, is_inside(cursor));
  const std::string target = kernel_.let({DType::I32}, "target", fmt::format("min({} + {}, {})", cursor, leap, end_));
  const std::string is_hidden = kernel_.let({DType::Bool}, "is_hidden", shown(cursor, target).never);
  kernel_.line("if ({}) {} = {};", is_hidden, cursor, target);
  kernel_.line("{0} = is_first && {1} ? 1 << (32 - clz({2} - {3})) : {0} / 2;", leap, is_hidden, end_, cursor);
}

std::string KeyBlocks::start() {
  std::string cursor = kernel_.declare({DType::I32}, "block", " = " + first_);
  skip_hidden(cursor);
  if (!scores_.masks.empty()) kernel_.line("{0} = min({0}, {1} - 1);", cursor, end_);
  return cursor;
}

void KeyBlocks::advance(const std::string& cursor) {
  kernel_.line("++{};", cursor);
  skip_hidden(cursor);
}

void KeyBlocks::for_each(const std::function<void(const std::string&)>& body) {
  const auto has_keys = kernel_.only_if({may_be_idle_ ? is_inside(first_) : ""});
  const std::string cursor = start();
  {
    const auto blocks = do_while(kernel_);
    body(cursor);
    advance(cursor);
  }
  kernel_.line("while ({});", is_inside(cursor));
}

Span KeyBlocks::keys(const std::string& cursor) const {
  return Span::on(kernel_, kernel_.spec().domain().keys,
                  fmt::format("({}){} * {}", kernel_.index_type(), cursor, tile_n_), tile_n_);
}

void KeyBlocks::clear_or_not(const std::string& cursor, const std::function<void(bool)>& body) {
  const Span span = keys(cursor);
  const std::vector<std::string> conditions{span.holds(fmt::format("{} + {}", span.first, tile_n_ - 1)),
                                            scores_.masks.empty() ? "" : shown(cursor, cursor + " + 1").always};
  {
    const auto clear = kernel_.only_if(conditions);
    body(true);
  }
  if (conditions[0].empty() && conditions[1].empty()) return;
  const auto other = kernel_.block("else");
  body(false);
}

void KeyBlocks::sweep(const std::function<std::string()>& walk,
                      const std::function<std::string(const std::string&)>& any) {
  if (!scores_.can_hidden_count()) {
    walk();
    return;
  }
  skips_ = kernel_.declare({DType::I32}, "skips", " = 1");
  {
    const auto sweeps = do_while(kernel_);
    const std::string counts = any(scores_.hidden_count_beside(walk()));
    kernel_.line("{0} -= {1} ? 1 : 2;", skips_, counts);
  }
  kernel_.line("while ({} == 0);", skips_);
}

std::string any_in_group(KernelWriter& kernel, const std::string& condition) {
  const std::string flag = kernel.fresh("any_has");
  kernel.declare_local("int " + flag);
  kernel.line("if (get_local_id(0) == 0) {} = 0;", flag);
  kernel.barrier();
  kernel.line("if ({}) atomic_or(&{}, 1);", condition, flag);
  kernel.barrier();
  std::string found = kernel.let({DType::I32}, "found", flag);
  kernel.barrier();
  return found;
}

}  // namespace fusion_cache::codegen
