// Attention and rotary embeddings, as ONNX and ONNX Runtime have them. They are spelt so that the planner fuses them.

#include <cmath>

#include "ir/indexing.hpp"
#include "ir/windows.hpp"
#include "onnx/call.hpp"

namespace fusion_cache::onnx {
namespace {

using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Term;

/// [batch, heads, tokens, depth], from that or from [batch, tokens, heads * depth].
Term in_heads(const Term& x, const Size& heads) {
  if (x.rank() == 4) return x;
  const std::optional<Size> depth =
      x.rank() == 3 && heads.is_not_negative() ? x.extent(2).divided_exactly(heads) : std::nullopt;
  if (!depth)
    refuse("it cannot split {} into {} heads", to_string(x.shape(), x.graph().symbol_names), heads.to_string());
  return x.reshaped({x.extent(0), x.extent(1), heads, *depth}).transposed({0, 2, 1, 3});
}

Term heads_joined(const Term& y) {
  return y.transposed({0, 2, 1, 3}).reshaped({y.extent(0), y.extent(2), y.extent(1) * y.extent(3)});
}

Term after_past(const Call& c, std::size_t past, const Term& x) {
  return c.has(past) ? ir::concat({c[past], x}, 2) : x;
}
Term by_sample(const Term& x) { return x.reshaped({element_count(x.shape()), 1, 1, 1}).as(DType::I64); }

/// Each head of the keys or the values serves several of the queries.
Term repeated(const Term& x, const Size& heads) {
  if (x.extent(1) == heads || x.extent(1) == 1) return x;
  const std::optional<Size> each = heads.divided_exactly(x.extent(1));
  if (!each) refuse("the heads of its keys must divide those of its queries");
  return x.reshaped({x.extent(0), x.extent(1), 1, x.extent(2), x.extent(3)})
      .stretched({x.extent(0), x.extent(1), *each, x.extent(2), x.extent(3)})
      .reshaped({x.extent(0), heads, x.extent(2), x.extent(3)});
}

/// The scores of an attention on their way to the softmax.
struct Scores {
  Scores(const Call& c, const Term& q, const Term& k)
      : product(f("@", q, repeated(k, q.extent(1)).transposed({0, 1, 3, 2})) *
                (c.real("scale", 0) != 0 ? q.constant(c.real("scale", 0)) : f("rsqrt", q.size(q.extent(3))))),
        capped(c.real("softcap", 0) > 0 ? f("tanh", product / c.real("softcap", 0)) * c.real("softcap", 0) : product),
        query(q.positions(q.extent(2), 1)),
        key(q.positions(k.extent(2))) {}

  void keep(const Term& where_shown) { is_shown = is_shown ? *is_shown & where_shown : where_shown; }
  [[nodiscard]] Term masked(const Term& x, double fill = -HUGE_VAL) const {
    return is_shown ? where(*is_shown, x, fill) : x;
  }
  [[nodiscard]] Term biased() const { return bias ? capped + *bias : capped; }

  Term product;
  Term capped;
  Term query;  ///< each row's position
  Term key;    ///< and each column's
  std::optional<Term> bias = {};
  std::optional<Term> is_shown = {};
};

Term softmax(const Term& scores) { return scores.view(Op::Softmax, {0, 3}); }
Term weighted(const Term& weights, const Term& v) {
  return f("@", weights.as(v.type()), repeated(v, weights.extent(1)));
}

Terms attention(const Call& c) {
  const auto heads = [&](std::size_t input, const char* count) { return in_heads(c[input], c.integer(count, 0)); };
  const Term q = heads(0, "q_num_heads");
  const Term k = after_past(c, 4, heads(1, "kv_num_heads"));
  const Term v = after_past(c, 5, heads(2, "kv_num_heads"));
  Scores s(c, q, k);
  if (c.has(3)) {
    // A mask that is shorter than the keys hides the rest. Before opset 24, one of length 1 broadcasts.
    const std::size_t last = axis_in(c[3].rank(), -1);
    const bool is_bool = c[3].type() == DType::Bool;
    const Size missing = c.opset < 24 && c[3].extent(last) == 1 ? 0 : k.extent(2) - c[3].extent(last);
    const Term mask =
        pad(c[3], last, 0, missing.is_not_negative() ? missing : 0, c[3].constant(is_bool ? 0 : -HUGE_VAL));
    is_bool ? s.keep(mask) : static_cast<void>(s.bias = mask.as(q.type()));
  }
  const Term place = s.query + (c.has(4)   ? s.query.size(c[4].extent(2))
                                : c.has(6) ? by_sample(c[6]) - s.query.size(q.extent(2))
                                           : s.query.size(0));
  if (c.flag("is_causal")) s.keep(s.key <= place);
  const std::int64_t left = c.integer("left_window_size", -1);
  const std::int64_t right = c.integer("right_window_size", -1);
  if (left >= 0) s.keep(place - s.key <= place.size(left));
  if (right >= 0) s.keep(s.key - place <= place.size(right));
  if (c.has(6)) s.keep(s.key < by_sample(c[6]));

  const Term masked = s.masked(s.biased());
  const bool needs_doubles = c.integer("softmax_precision", 1) == 11;
  Term weights = softmax(needs_doubles ? masked.as(DType::F64) : masked).as(q.type());
  Term y = weighted(weights, v);
  if ((c.has(3) || c.has(6) || left >= 0) && k.extent(2) != 0) {
    // A row that sees no key is 0. The masks tell, so the scores need not be stored.
    const Term sees = s.bias ? f("!=", s.masked(*s.bias), -HUGE_VAL) : s.is_shown.value();
    const Term has_key = sees.view(Op::Any, {1, static_cast<std::int64_t>(sees.rank()) - 1});
    std::tie(weights, y) = std::pair(where(has_key, weights, 0), where(has_key, y, 0));
  }
  const Terms stages{s.product, s.capped, masked, weights};
  return {(c[0].rank() == 3 ? heads_joined(y) : y).as(q.type()), k, v,
          stages.at(static_cast<std::size_t>(c.integer("qk_matmul_output_mode", 0)))};
}

/// Turns pairs of each head's first elements. The angles are [batch, tokens, pairs].
Term rotated(const Term& x, Term cos, Term sin, bool is_interleaved) {
  if (cos.rank() != 3 || sin.rank() != 3) refuse("its cosines and sines must come to [batch, tokens, pairs]");
  const Size pairs = cos.extent(2);
  for (Term* angles : {&cos, &sin}) {
    const Shape from = angles->shape();
    *angles = angles->reshaped({from[0], 1, from[1], is_interleaved ? pairs : 1, is_interleaved ? 1 : pairs});
  }
  const std::size_t axis = is_interleaved ? 4 : 3;
  Shape shape = x.shape();
  shape[3] = pairs * 2;
  const Term both =
      x.sliced(3, {}, shape[3])
          .reshaped({shape[0], shape[1], shape[2], is_interleaved ? pairs : 2, is_interleaved ? 2 : pairs});
  const Term a = both.sliced(axis, 0, 1);
  const Term b = both.sliced(axis, 1, 2);
  const Term turned =
      ir::concat({cos * a - sin * b, sin * a + cos * b}, static_cast<std::int64_t>(axis)).reshaped(shape);
  return shape == x.shape() ? turned : ir::concat({turned, x.sliced(3, shape[3], {})}, 3);
}

Terms rotary_embedding(const Call& c) {
  const Term x = in_heads(c[0], c.integer("num_heads", 0));
  const auto angles = [&](std::size_t input) { return c.has(3) ? take(c.with_rank(input, 2), c[3], 0) : c[input]; };
  const Size turning = c.flag("rotary_embedding_dim") ? c.integer("rotary_embedding_dim") : x.extent(3);
  if (c[1].rank() == 0 || c[1].shape().back() * 2 != turning)
    refuse("its cosines must be half as many as the elements that turn");
  const Term y = rotated(x, angles(1), angles(2), c.flag("interleaved"));
  return {c[0].rank() == 3 ? heads_joined(y) : y};
}

/// Its inputs are in another order, and a single position is that of the first token.
Terms runtime_rotary_embedding(const Call& c) {
  if (c.real("scale", 1) != 1) throw Unsupported("its attribute 'scale' is not 1, which is not supported");
  const Size pairs =
      c.flag("rotary_embedding_dim") ? c.integer("rotary_embedding_dim") / 2 : c.with_rank(2, 2).extent(1);
  const Term x = in_heads(c[0], c.flag("num_heads") || c[0].rank() != 3 ? c.integer("num_heads", 0)
                                                                        : floor_divide(c[0].extent(2), pairs * 2));
  const Term places = c[1].rank() == 2 ? c[1] : c[1].reshaped({1, 1}) + x.positions(x.extent(2));
  const auto angles = [&](std::size_t input) { return take(c.with_rank(input, 2).sliced(1, {}, pairs), places, 0); };
  const Term y = rotated(x, angles(2), angles(3), c.flag("interleaved"));
  return {c[0].rank() == 3 ? heads_joined(y) : y};
}

Terms multi_head_attention(const Call& c) {
  c.refuse_inputs({8, 9});
  if (!c.has(1) || !c.has(2)) throw Unsupported("packed queries, keys and values are not supported");
  Size start = 0;
  const auto heads = [&](std::size_t input) {
    Term x = c[input];
    const Size width = x.rank() == 3 ? x.extent(2) : 0;
    if (c.has(3) && x.rank() == 3) x = x + c.with_rank(3, 1).sliced(0, start, start + width);
    start = start + width;
    return in_heads(x, c.integer("num_heads"));
  };
  const Term q = heads(0);
  const Term k = after_past(c, 6, heads(1));
  const Term v = after_past(c, 7, heads(2));
  Scores s(c, q, k);
  if (c.has(4) && c[4].rank() == 1) {
    s.keep(s.key < by_sample(c[4]));
  } else if (c.has(4)) {
    s.keep(0 < c[4].reshaped({q.extent(0), 1, c[4].rank() == 3 ? q.extent(2) : 1, k.extent(2)}));
  }
  // Padding is added to the scores, and does not replace them.
  Term scores = s.is_shown ? s.capped + s.masked(q.constant(0), c.real("mask_filter_value", -10000)) : s.capped;
  if (c.has(5)) scores = scores + c[5];
  if (c.flag("unidirectional"))
    scores = where(s.key <= s.query + s.query.size(k.extent(2) - q.extent(2)), scores, -HUGE_VAL);
  return {heads_joined(weighted(softmax(scores), v)), k, v};
}

/// Each sample has its own number of earlier tokens, after which its new ones go into the cache.
Terms group_query_attention(const Call& c) {
  c.refuse_inputs({11});
  const Size heads = c.integer("num_heads");
  const Size shared = c.integer("kv_num_heads");
  const Term packed = in_heads(c.with_rank(0, 3), c.has(1) ? heads : heads + shared * 2);
  Term q = packed.sliced(1, {}, heads);
  Term k = c.has(1) ? in_heads(c[1], shared) : packed.sliced(1, heads, heads + shared);
  const Term v = c.has(1) ? in_heads(c[2], shared) : packed.sliced(1, heads + shared, {});
  const Size tokens = q.extent(2);
  const Term last = by_sample(c[5]);
  const Term first = f("maximum", last + last.size(1 - tokens), 0);
  if (c.flag("do_rotary")) {
    const Term places = c.has(9) ? c.with_rank(9, 2) : first.reshaped({first.extent(0), 1}) + q.positions(tokens);
    for (Term* x : {&q, &k})
      *x = rotated(*x, take(c.with_rank(7, 2), places, 0), take(c.with_rank(8, 2), places, 0),
                   c.flag("rotary_interleaved"));
  }
  // A cache that already has room keeps its length.
  Size length = c.only_element(6).as_size();
  const Size room = c.has(3) ? c.with_rank(3, 4).extent(2) : 0;
  if ((room - length).is_never_negative()) length = room;
  if (!(length - room).is_never_negative())
    c.assumptions.push_back({ir::Condition::Kind::AtMost, room, length, Op::Unfold});
  const Term offset = q.positions(length, 1) - first;
  const auto cached = [&](std::size_t past, const Term& x) {
    const Term earlier = c.has(past) ? pad(c.with_rank(past, 4), 2, 0, length - room, x.constant(0)) : x.constant(0);
    return where((0 <= offset) & (offset < offset.size(tokens)), take_along_axis(x, offset, 2), earlier);
  };
  const Term keys = cached(3, k);
  const Term values = cached(4, v);
  Scores s(c, q, keys);
  if (c.has(10)) s.bias = pad(c.with_rank(10, 4), 3, 0, length - c[10].extent(3), q.constant(0));
  s.keep(s.key <= s.query + first);
  if (const std::int64_t window = c.integer("local_window_size", -1); window >= 0)
    s.keep(s.query + first - s.key < first.size(window));
  return {heads_joined(weighted(softmax(s.masked(s.biased())), values)), keys, values};
}

}  // namespace

Operators attention_operators() {
  return {{"Attention", attention},
          {"RotaryEmbedding", rotary_embedding},
          {"com.microsoft.GroupQueryAttention", group_query_attention},
          {"com.microsoft.MultiHeadAttention", multi_head_attention},
          {"com.microsoft.RotaryEmbedding", runtime_rotary_embedding}};
}

}  // namespace fusion_cache::onnx
