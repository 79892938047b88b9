#pragma once

#include "build/pipeline.hpp"
#include "plan/partition.hpp"
#include "runtime/case.hpp"
#include "runtime/pieces.hpp"
#include "store/catalog.hpp"

namespace fusion_cache::runtime {

/// A plan with nothing but its address.
store::Plan plan_key(const Hash& fusion, const plan::Variant& variant, const opencl::Device& device);

/// Equal kernels are one problem, whichever fusions they come from.
using Problems = std::map<std::pair<Hash, plan::Variant>, std::unique_ptr<build::Problem>>;

/// The problem of a narrower piece of this one.
build::Problem* problem_for(const Piece& piece, const build::Problem& wider, const opencl::Device& device,
                            Problems& problems);

/// The planner's two ways to cut a fusion. Most fusions are cut alike in both.
enum class Cut : std::uint8_t { Fused, Plain };

/// A case cut into kernels, whose configurations are still open.
class Draft {
 public:
  /// One step.
  struct Part {
    /// A launch takes the first whose variant holds its sizes.
    std::vector<build::Problem*> pieces;
    /// Of the pieces that need no measurement, the one that holds the case's own sizes.
    build::Problem* typical;
    plan::Wiring wiring;
    ir::Shape symbols;  ///< each of the kernel's, in terms of the fusion's

    /// The kernel's schedule, in terms of the fusion's tensors, scalars and symbols.
    [[nodiscard]] program::Schedule rewired(program::Schedule schedule) const;
    /// The fusion's ranges, narrowed to those of the piece.
    [[nodiscard]] std::vector<plan::Range> ranges_of(const build::Problem& piece,
                                                     std::vector<plan::Range> ranges) const;
  };

  Draft(const Case& wanted, const opencl::Device& device, Problems& problems, Cut cut = Cut::Fused);
  /// The fused cut, unless the stored tunings favour the plain one. It has its narrower pieces.
  static Draft preferred(const Case& wanted, const opencl::Device& device, Problems& problems, store::Catalog& catalog);

  /// Adds the pieces whose stored tunings were measured to beat the kernel of a wider range.
  void add_narrower_pieces(const opencl::Device& device, Problems& problems, store::Catalog& catalog);

  /// In the order of the steps, with all their pieces.
  [[nodiscard]] std::vector<build::Problem*> problems() const;
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
  /// Whether the plain cut is another one, which can stand in for this.
  [[nodiscard]] bool has_fallback() const { return has_fallback_; }
  /// Whether it also stores so little that it might be faster.
  [[nodiscard]] bool has_contender() const { return has_contender_; }
  [[nodiscard]] bool has_attention() const { return has_attention_; }
  /// How many of the first problems run only once for a model's weights.
  [[nodiscard]] std::size_t prepared_steps() const { return plan_.prepared_steps; }
  /// How many of the first steps a launch that appends in place leaves out.
  [[nodiscard]] std::size_t skipped_steps() const { return plan_.prepared_steps + plan_.appended.size(); }
  /// `built` is by the problems' keys.
  [[nodiscard]] store::Plan finish(const std::map<Hash, build::Built>& built, store::Catalog& catalog) const;

 private:
  /// 0 unless every kernel is tuned.
  [[nodiscard]] double tuned_ns(store::Catalog& catalog) const;

  bool has_fallback_ = false;
  bool has_contender_ = false;
  bool has_attention_ = false;
  store::Plan plan_;
  std::vector<Part> parts_;
};

}  // namespace fusion_cache::runtime
