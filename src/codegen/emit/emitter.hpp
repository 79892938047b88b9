#pragma once

#include "codegen/emit/kernel_writer.hpp"
#include "codegen/emit/site.hpp"

namespace fusion_cache::codegen {

/// Writes a nest's values and stores at the sites that a family's loops provide. A value is written once in a block,
/// and as a scalar where its lanes are equal.
class Emitter {
 public:
  Emitter(KernelWriter& kernel, const plan::Nest& nest)
      : kernel_(kernel), nest_(nest), lanes_(nest, kernel.spec().variant) {}

  [[nodiscard]] const plan::Nest& nest() const { return nest_; }
  KernelWriter& kernel() { return kernel_; }
  LaneAnalysis& lanes() { return lanes_; }

  /// The value in as many lanes as `lanes().width_of` says.
  std::string value(plan::ValueId id, const Site& site);
  /// The value in all the site's lanes.
  std::string full_value(plan::ValueId id, const Site& site);
  /// Supplies a value that the family has computed itself.
  void define(plan::ValueId id, const Site& site, const std::string& name);

  /// Writes those of the values behind `roots` that the site's variables already decide.
  void hoist(const std::vector<plan::ValueId>& roots, const Site& site);
  /// Writes the loads behind `roots` at every site, so that all are in flight before the first is used.
  void load_ahead(const std::vector<plan::ValueId>& roots, const std::vector<Site>& sites);
  /// Computes every value before it stores any, since an output may be an input. Lanes before `first_lane` are skipped.
  void store(const std::vector<plan::Store>& stores, const Site& site, const std::string& first_lane = "");

  /// What a store writes, in all the site's lanes, before it is rounded to a narrow float.
  std::string stored_value(const plan::Store& store, const Site& site);
  /// Stores a value that has been computed.
  void store(const plan::Store& store, const std::string& value, const Site& site, const std::string& first_lane = "");
  /// Whether the site's lanes of a tensor are consecutive elements that one aligned access can move.
  bool is_one_access(std::size_t tensor, const plan::Index& address, const Site& site);

  /// Tells a CPU that the element will soon be needed.
  void prefetch(std::size_t tensor, const plan::Index& address, const Site& site);
  /// "in0[...]", in one lane.
  std::string element(std::size_t tensor, const plan::Index& address, const Site& site, std::int64_t lane = 0);

 private:
  std::string index(const plan::Index& index, const Site& site, std::int64_t lane = 0);
  std::string key_of(plan::ValueId id, const Site& site);
  std::vector<plan::ValueId> missing(const std::vector<plan::ValueId>& roots, const Site& site);
  std::string atom(const plan::Atom& atom, const Site& site, std::int64_t lane);
  std::string expression(const plan::Value& value, const Vector& type, const Site& site);
  [[nodiscard]] std::optional<plan::ValueId> argument_of_one_plus_erf(const plan::Value& sum) const;
  std::string apply(const plan::Value& value, const Vector& type, const Site& site);
  std::string load(const plan::Value& value, const Vector& type, const Site& site);
  std::string positions(const plan::Index& position, const Vector& type, const Site& site);
  std::string widened(plan::ValueId id, std::int64_t width, const Site& site);
  std::optional<std::string> load_with_neighbours(const plan::Value& value, const Vector& type, const Site& site);
  [[nodiscard]] bool can_align(std::size_t tensor, const Vector& type, const Lanes& lanes) const;

  KernelWriter& kernel_;
  const plan::Nest& nest_;
  LaneAnalysis lanes_;
};

std::vector<plan::ValueId> values_of(const std::vector<plan::Store>& stores);

/// A CPU's vector at `position` of an axis. The last one steps back to end with the axis, and skips the lanes that it
/// shares with the one before.
struct Overlapped {
  Site site;
  std::string first_lane;  ///< empty where vectors divide the axis
};

Overlapped overlapped(KernelWriter& kernel, const Site& site, plan::Variable variable, std::int64_t width,
                      const std::string& position, const ir::Size& extent);

}  // namespace fusion_cache::codegen
