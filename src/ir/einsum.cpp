#include "ir/einsum.hpp"

#include <cctype>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/indexing.hpp"
#include "ir/windows.hpp"

namespace fusion_cache::ir {
namespace {

/// The axes under an ellipsis get the digits as labels, counted from the last, so that they broadcast.
constexpr std::string_view kUnderEllipsis = "76543210";

/// A tensor with a label for each axis.
struct Labelled {
  Term term;
  std::string labels;

  [[nodiscard]] Size extent(char label) const { return term.extent(labels.find(label)); }
  [[nodiscard]] Shape extents(const std::string& of) const {
    return mapped(of, [&](char label) { return extent(label); });
  }
  [[nodiscard]] Term in(const std::string& order) const {
    return term.transposed(mapped(order, [&](char label) { return static_cast<std::int64_t>(labels.find(label)); }));
  }
  /// Its labels that are among `others`, or that are not.
  [[nodiscard]] std::string among(const std::string& others, bool is_wanted = true) const {
    std::string found = labels;
    std::erase_if(found, [&](char label) { return contains(others, label) != is_wanted; });
    return found;
  }
  [[nodiscard]] Labelled summed_to(const std::string& needed) const {
    const std::string rest = among(needed, false);
    if (rest.empty()) return *this;
    return {over_taps(Op::Sum, in(among(needed) + rest), rest.size()).as(term.type()), among(needed)};
  }
};

std::string labels_of(const std::string& text, std::size_t under_ellipsis) {
  std::string labels = text;
  const std::size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, [](unsigned char label) { return label < 128 && std::isalpha(label) != 0; }))
    refuse("its equation has the term '{}', which must be letters and at most one '...'", text);
  if (dots != std::string::npos) labels.insert(dots, kUnderEllipsis.substr(kUnderEllipsis.size() - under_ellipsis));
  return labels;
}

/// Takes the diagonal of the axes that share a label.
Labelled labelled(const Term& x, const std::string& text) {
  Labelled result{x, labels_of(text, x.rank() - std::min(x.rank(), labels_of(text, 0).size()))};
  if (result.labels.size() != x.rank())
    refuse("its equation has the term '{}' for an input of rank {}", text, x.rank());
  for (std::size_t axis = x.rank(); axis-- > 0;) {
    const std::size_t first = result.labels.find(result.labels[axis]);
    if (first == axis) continue;
    Shape shape = result.term.shape();
    if (shape[first] != shape[axis]) refuse("the axes that '{}' labels differ in size", result.labels[axis]);
    Shape along(shape.size(), 1);
    along[first] = shape[first];
    shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
    result.term = take_along_axis(result.term, x.positions(along[first]).reshaped(along), axis).reshaped(shape);
    result.labels.erase(axis, 1);
  }
  return result;
}

Labelled contracted(Labelled a, Labelled b, const std::string& needed) {
  a = a.summed_to(needed + b.labels);
  b = b.summed_to(needed + a.labels);
  const Labelled shared{a.term, a.among(b.labels)};
  const std::string batch = shared.among(needed);
  const std::string inner = shared.among(needed, false);
  const std::string rows = a.among(b.labels, false);
  const std::string columns = b.among(a.labels, false);
  const Shape depths =
      mapped(inner, [&](char label) { return a.extent(label) == 1 ? b.extent(label) : a.extent(label); });
  const auto matrices = [&](const Labelled& x, const std::string& outer, bool is_left) {
    Shape whole = x.extents(batch + outer);
    append(whole, depths);
    Shape shape = x.extents(batch);
    append(shape, {element_count(x.extents(outer)), element_count(depths)});
    std::vector<std::int64_t> order = tabulated(std::ssize(shape), std::identity());
    if (!is_left) std::swap(order.back(), order[order.size() - 2]);
    return x.in(batch + outer + inner).stretched(whole).reshaped(shape).transposed(order);
  };
  const Term product = f(inner.empty() ? "*" : "@", matrices(a, rows, true), matrices(b, columns, false));
  Shape shape = part_of(product.shape(), 0, batch.size());
  append(shape, a.extents(rows));
  append(shape, b.extents(columns));
  return {product.reshaped(shape), batch + rows + columns};
}

}  // namespace

Term einsum(const std::string& spaced_equation, const std::vector<Term>& operands) {
  const std::string equation = replace_all(spaced_equation, " ", "");
  const std::size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  std::vector<std::string> terms = split(left, ',');
  terms.resize(static_cast<std::size_t>(std::ranges::count(left, ',')) + 1);
  if (terms.size() != operands.size())
    refuse("its equation has {} terms for {}", terms.size(), counted(operands.size(), "input"));
  const auto inputs = tabulated(terms.size(), [&](std::size_t i) { return labelled(operands[i], terms[i]); });
  std::size_t under_ellipsis = 0;
  std::string all;
  for (const Labelled& input : inputs) {
    under_ellipsis = std::max(under_ellipsis, input.among(std::string(kUnderEllipsis)).size());
    all += input.labels;
  }
  // Without an arrow, the result has the letters that stand once, in order.
  std::string once = left;
  std::erase_if(once, [&](char label) { return label == '.' || label == ',' || std::ranges::count(left, label) > 1; });
  std::ranges::sort(once);
  const std::string wanted =
      labels_of(arrow == std::string::npos ? "..." + once : equation.substr(arrow + 2), under_ellipsis);
  for (const char label : wanted) {
    if (!contains(all, label) || std::ranges::count(wanted, label) > 1)
      refuse("the result's label '{}' must stand once, and be one of an input", label);
  }
  Labelled result = inputs[0];
  all.erase(0, result.labels.size());
  for (const Labelled& next : std::span(inputs).subspan(1))
    result = contracted(result, next, wanted + all.erase(0, next.labels.size()));
  return result.summed_to(wanted).in(wanted);
}

}  // namespace fusion_cache::ir
