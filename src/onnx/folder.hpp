#pragma once

#include "definition/array.hpp"
#include "ir/graph.hpp"

namespace fusion_cache::onnx {

/// Refuses an index that is out of range. A negative one counts from the end.
void check_index(std::int64_t index, std::int64_t extent);

/// Works out small tensors while a model is imported: its shapes and axes. Their elements may be named dimensions.
class Folder {
 public:
  struct Element {
    ir::Number number;
    std::optional<ir::Size> size = {};  ///< where it is not a constant

    static Element of(const ir::Size& value) {
      return value.is_constant() ? Element{{value.constant()}} : Element{{}, value};
    }
    /// Of an integer.
    [[nodiscard]] ir::Size as_size() const { return size.value_or(number.bits); }
    bool operator==(const Element&) const = default;
  };
  using Elements = std::vector<Element>;
  /// The contents of a parameter. It refuses one that is not known.
  using Contents = std::function<const definition::Array&(ir::NodeId)>;

  static constexpr std::int64_t kMostElements = 4096;

  Folder(ir::Graph& graph, Contents contents) : graph_(graph), contents_(std::move(contents)) {}

  /// In row-major order. Refuses a tensor that is large, or that only a launch can decide.
  const Elements& fold(ir::NodeId id, int depth = 0);
  /// A condition of one element. Where named dimensions leave it open, it is what large sizes give, and that becomes an
  /// assumption.
  bool decide(ir::NodeId condition);
  /// A node with these elements, made of nothing but constants and sizes.
  ir::NodeId spell(const Elements& elements, DType type, const ir::Shape& shape);
  /// Comparisons count on named dimensions that are at least 1. These are the results that a 0 can overturn.
  [[nodiscard]] const std::vector<ir::Condition>& assumed() const { return assumed_; }

  static Elements elements_of(const definition::Array& array);

 private:
  using Place = std::vector<std::int64_t>;

  bool is_less(const ir::Size& a, const ir::Size& b);
  Element on_sizes(std::string_view name, const ir::Size& a, const ir::Size& b, std::size_t arity);
  Element apply(ir::Op op, DType from, DType to, Elements operands);
  Element element_at(const ir::Node& node, Place place, int depth);
  /// Broadcasts the operand.
  Element read(ir::NodeId operand, const Place& place, int depth);
  Element gather(const ir::Node& node, Place place, int depth);
  Element reduce_all(const ir::Node& node, int depth);

  ir::Graph& graph_;
  Contents contents_;
  std::map<ir::NodeId, Elements> known_;
  std::vector<ir::Condition> assumed_;
  bool may_guess_ = false;
};

}  // namespace fusion_cache::onnx
