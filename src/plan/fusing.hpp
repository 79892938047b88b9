#pragma once

namespace fusion_cache::plan {

/// The patterns that the planner fuses beyond its plain cut, which stores every product and every reduction.
struct Fusing {
  bool attention = true;
  bool short_reductions = true;
  /// f16 and bf16 products of one left factor. Only the families for tensor cores can write such a kernel.
  bool shared_factors = false;
  /// f16 and bf16 products with quantised weights stay products however few their rows, for tensor cores to unpack.
  bool thin_products = false;

  /// An output that extends an input is written in two parts, so that the old elements can stay where they are.
  bool appends = true;
  /// A small product of one row also normalises that row.
  bool repeated_norms = false;

  static Fusing plain() { return {false, false, false, false, false, false}; }
};

}  // namespace fusion_cache::plan
