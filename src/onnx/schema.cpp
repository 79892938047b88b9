#include "onnx/schema.hpp"

#include <array>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::onnx {
namespace {

using enum Attribute::Type;

AttributeRule flag(std::string_view name) { return {name, Int, {"0", "1"}}; }

AttributeRule in_opsets(std::int64_t first, std::int64_t last, AttributeRule rule) {
  rule.first_opset = first;
  rule.last_opset = last;
  return rule;
}

AttributeRule since(std::int64_t first, AttributeRule rule) { return in_opsets(first, kNewestOpset, std::move(rule)); }
AttributeRule until(std::int64_t last, AttributeRule rule) { return in_opsets(1, last, std::move(rule)); }

/// A rule without opsets is for an attribute that the lowering honours wherever it stands, such as `axes` after it
/// became an input. Operators that are not listed have one input and no attributes.
std::vector<std::pair<std::string_view, Schema>> families() {
  // These change nothing here: a hint for memory, leave to broadcast, and the rounding of 8-bit floats.
  const AttributeRule consumed = until(5, {"consumed_inputs", Ints});
  const AttributeRule broadcast = until(6, flag("broadcast"));
  const AttributeRule saturate = since(19, flag("saturate"));
  const AttributeRule round_mode = since(24, {"round_mode", String, {"up", "down", "nearest"}});

  const AttributeRule alpha{"alpha", Float};
  const AttributeRule beta{"beta", Float};
  const AttributeRule axis{"axis", Int};
  const AttributeRule axes{"axes", Ints};
  const AttributeRule epsilon{"epsilon", Float};
  const AttributeRule is_test = until(6, {"is_test", Int});
  const AttributeRule stash{"stash_type", Int, {"1", "10", "11", "16"}};  // f32, f16, f64 and bf16
  const AttributeRule approximate{"approximate", String, {"none", "tanh"}};
  return {
      {"Abs Ceil Exp Floor Log Neg Reciprocal Relu Sigmoid Sqrt Tanh", {1, {consumed}}},
      {"Add Div Mul Sub", {2, {axis, broadcast, consumed}}},
      {"And Equal Greater Less Or Pow Xor", {2, {axis, broadcast}}},
      {"BitwiseAnd BitwiseOr BitwiseXor Expand GreaterOrEqual LessOrEqual MatMul Tile", {2}},
      {"Max Mean Min Sum", {SIZE_MAX, {consumed}}},
      {"Range", {3, {since(27, stash)}}},
      {"Where", {3}},
      {"BitShift", {2, {{"direction", String, {"LEFT", "RIGHT"}}}}},
      {"Cast", {1, {{"to", Int}, saturate, round_mode}}},
      {"CastLike", {2, {saturate, round_mode}}},
      {"Clip", {3, {{"min", Float}, {"max", Float}, consumed}}},
      {"IsInf", {1, {flag("detect_negative"), flag("detect_positive")}}},
      {"Mod", {2, {flag("fmod")}}},
      {"Celu Swish ThresholdedRelu", {1, {alpha}}},
      {"Dropout", {3, {is_test, until(11, {"ratio", Float}), since(12, {"seed", Int}), consumed}}},
      {"Elu LeakyRelu", {1, {alpha, consumed}}},
      {"Gelu", {1, {approximate}}},
      {"GeGLU", {2, {approximate}}},
      {"SwiGLU", {2, {alpha}}},
      {"com.microsoft.BiasGelu com.microsoft.FastGelu", {2}},
      {"com.microsoft.QuickGelu", {1, {alpha}}},
      {"HardSigmoid", {1, {alpha, beta, consumed}}},
      {"PRelu", {2, {consumed}}},
      {"Selu", {1, {alpha, {"gamma", Float}, consumed}}},
      {"Shrink", {1, {{"bias", Float}, {"lambd", Float}}}},
      {"ArgMax ArgMin", {1, {axis, flag("keepdims"), flag("select_last_index")}}},
      {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
       "ReduceSumSquare",
       {2, {axes, flag("keepdims"), flag("noop_with_empty_axes")}}},
      {"Flatten Hardmax LogSoftmax Softmax", {1, {axis}}},
      {"BatchNormalization",
       {5, {epsilon, {"momentum", Float}, flag("training_mode"), is_test, until(8, flag("spatial")), consumed}}},
      {"GroupNormalization", {3, {epsilon, {"num_groups", Int}, since(21, stash)}}},
      {"InstanceNormalization", {3, {epsilon, consumed}}},
      {"LayerNormalization", {3, {axis, epsilon, stash}}},
      {"LpNormalization", {1, {axis, {"p", Int, {"1", "2"}}}}},
      {"MeanVarianceNormalization", {1, {axes, since(29, epsilon)}}},
      {"RMSNormalization SimplifiedLayerNormalization", {2, {axis, epsilon, stash}}},
      {"com.microsoft.SkipLayerNormalization", {5, {epsilon}}},
      {"com.microsoft.SkipSimplifiedLayerNormalization", {4, {epsilon}}},
      {"LRN", {1, {alpha, beta, {"bias", Float}, {"size", Int}}}},
      {"Einsum", {SIZE_MAX, {{"equation", String}}}},
      {"If", {1, {{"then_branch", Branch}, {"else_branch", Branch}}}},
      {"DepthToSpace SpaceToDepth", {1, {{"blocksize", Int}, {"mode", String, {"DCR", "CRD"}}}}},
      {"EyeLike", {1, {{"dtype", Int}, {"k", Int}}}},
      {"Gemm", {3, {alpha, beta, {"transA", Int}, {"transB", Int}, broadcast}}},
      {"Concat", {SIZE_MAX, {axis}}},
      {"Constant",
       {0,
        {{"value", Tensor},
         {"value_float", Float},
         {"value_floats", Floats},
         {"value_int", Int},
         {"value_ints", Ints}}}},
      {"ConstantOfShape", {1, {{"value", Tensor}}}},
      {"Gather", {2, {axis}}},
      {"Reshape", {2, {{"shape", Ints}, flag("allowzero"), until(4, consumed)}}},
      {"Shape", {1, {{"start", Int}, {"end", Int}}}},
      {"Slice", {5, {{"starts", Ints}, {"ends", Ints}, axes}}},
      {"Split", {2, {axis, {"split", Ints}, {"num_outputs", Int}}}},
      {"Squeeze Unsqueeze", {2, {axes}}},
      {"Transpose", {1, {{"perm", Ints}}}},
      {"Trilu", {2, {flag("upper")}}},
  };
}

std::vector<std::pair<std::string_view, Schema>> image_families() {
  const auto windows = [](std::vector<AttributeRule> more) {
    append(more, {{"auto_pad", String, {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}},
                  {"dilations", Ints},
                  {"kernel_shape", Ints},
                  {"pads", Ints},
                  {"strides", Ints}});
    return more;
  };
  const AttributeRule group{"group", Int};
  const AttributeRule axes{"axes", Ints};
  const AttributeRule ceil_mode = flag("ceil_mode");
  return {
      {"Conv", {3, windows({group})}},
      {"ConvInteger", {4, windows({group})}},
      {"QLinearConv", {9, windows({group})}},
      {"ConvTranspose", {3, windows({group, {"output_padding", Ints}, {"output_shape", Ints}})}},
      {"AveragePool", {1, windows({ceil_mode, flag("count_include_pad")})}},
      {"LpPool", {1, windows({ceil_mode, {"p", Int}})}},
      {"MaxPool", {1, windows({ceil_mode, flag("storage_order")})}},
      {"GlobalLpPool", {1, {{"p", Int}}}},
      {"CenterCropPad", {2, {axes}}},
      {"Pad", {4, {{"mode", String, {"constant", "edge", "reflect", "wrap"}}, {"pads", Ints}, {"value", Float}}}},
      {"Upsample", {2, {{"mode", String, {"nearest", "linear"}}, {"scales", Floats}}}},
      {"Resize",
       {4,
        {{"mode", String, {"nearest", "linear", "cubic"}},
         {"coordinate_transformation_mode",
          String,
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
           "tf_crop_and_resize", "tf_half_pixel_for_nn"}},
         {"nearest_mode", String, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}},
         {"keep_aspect_ratio_policy", String, {"stretch", "not_larger", "not_smaller"}},
         {"cubic_coeff_a", Float},
         {"extrapolation_value", Float},
         flag("antialias"),
         flag("exclude_outside"),
         axes}}},
      {"GridSample",
       {2,
        {{"mode", String, {"nearest", "linear", "cubic", "bilinear", "bicubic"}},
         {"padding_mode", String, {"zeros", "border", "reflection"}},
         flag("align_corners")}}},
  };
}

std::vector<std::pair<std::string_view, Schema>> indexing_families() {
  const AttributeRule axis{"axis", Int};
  const AttributeRule reduction{"reduction", String, {"none", "add", "mul", "min", "max", "mean"}};
  return {
      {"CumProd CumSum", {2, {flag("exclusive"), flag("reverse")}}},
      {"LogCumSumExp", {1, {axis}}},
      {"GatherElements", {2, {axis}}},
      {"GatherND", {2, {{"batch_dims", Int}}}},
      {"OneHot Scatter", {3, {axis}}},
      {"ScatterElements", {3, {axis, reduction}}},
      {"ScatterND", {3, {reduction}}},
      {"TensorScatter", {3, {axis, {"mode", String, {"linear", "circular"}}}}},
      {"ReverseSequence", {2, {{"batch_axis", Int}, {"time_axis", Int}}}},
      {"TopK", {2, {axis, {"k", Int}, flag("largest"), flag("sorted")}}},
      {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
       {3, {{"ignore_index", Int}, {"reduction", String, {"none", "sum", "mean"}}}}},
  };
}

/// Attention, and quantised products.
std::vector<std::pair<std::string_view, Schema>> transformer_families() {
  const AttributeRule axis{"axis", Int};
  const AttributeRule block_size{"block_size", Int};
  const AttributeRule output_dtype{"output_dtype", Int};
  const AttributeRule scale{"scale", Float};
  const AttributeRule softcap{"softcap", Float};
  const AttributeRule heads{"num_heads", Int};
  const AttributeRule kv_heads{"kv_num_heads", Int};
  const AttributeRule turning{"rotary_embedding_dim", Int};
  const auto off = [](std::string_view name) { return AttributeRule{name, Int, {"0", "-1"}}; };
  return {
      {"Attention",
       {7,
        {scale,
         softcap,
         kv_heads,
         {"q_num_heads", Int},
         flag("is_causal"),
         {"left_window_size", Int},
         {"right_window_size", Int},
         {"qk_matmul_output_mode", Int, {"0", "1", "2", "3"}},
         {"softmax_precision", Int, {"1", "10", "11", "16"}}}}},
      {"RotaryEmbedding", {4, {flag("interleaved"), heads, turning}}},
      {"com.microsoft.RotaryEmbedding", {4, {flag("interleaved"), heads, turning, scale, off("is_packed_batching")}}},
      {"com.microsoft.MultiHeadAttention", {10, {heads, scale, flag("unidirectional"), {"mask_filter_value", Float}}}},
      {"com.microsoft.GroupQueryAttention",
       {12,
        {heads,
         kv_heads,
         scale,
         softcap,
         {"local_window_size", Int},
         flag("do_rotary"),
         flag("rotary_interleaved"),
         off("smooth_softmax"),
         off("qk_output")}}},
      {"QuantizeLinear com.microsoft.QuantizeLinear",
       {3, {axis, block_size, output_dtype, {"precision", Int}, flag("saturate")}}},
      {"DequantizeLinear com.microsoft.DequantizeLinear", {3, {axis, block_size, output_dtype}}},
      {"MatMulInteger", {4}},
      {"QLinearMatMul com.microsoft.QLinearAdd com.microsoft.QLinearMul", {8}},
      {"com.microsoft.QLinearGlobalAveragePool", {5, {off("channels_last")}}},
      {"com.microsoft.QGemm", {9, {{"alpha", Float}, flag("transA"), flag("transB")}}},
      // The accuracy level only allows a coarser product.
      {"com.microsoft.MatMulNBits",
       {6, {{"K", Int}, {"N", Int}, {"bits", Int, {"2", "4", "8"}}, block_size, {"accuracy_level", Int}}}},
  };
}

std::string_view describe(Attribute::Type type) {
  constexpr std::array kNames{"an integer", "a list of integers", "a float", "a list of floats",
                              "a string",   "a tensor",           "a graph", "of another type"};
  return kNames.at(static_cast<std::size_t>(type));
}

void check_attribute(const AttributeRule& rule, const Attribute& given, std::int64_t opset) {
  if (opset < rule.first_opset)
    refuse("its attribute '{}' came with opset {}, and the model has {}", rule.name, rule.first_opset, opset);
  if (opset > rule.last_opset)
    refuse("its attribute '{}' ended with opset {}, and the model has {}", rule.name, rule.last_opset, opset);
  if (given.type != rule.type)
    refuse("its attribute '{}' must be {}, but is {}", rule.name, describe(rule.type), describe(given.type));
  if (rule.values.empty()) return;
  const std::string value = rule.type == Int ? std::to_string(given.integers.at(0)) : given.text;
  if (!contains(rule.values, value))
    refuse("its attribute '{}' must be one of {}, but is '{}'", rule.name, join(rule.values), value);
}

}  // namespace

const Schema& schema_of(std::string_view op) {
  static const Schema kPlain{1};
  static const auto kSchemas = [] {
    std::map<std::string, Schema, std::less<>> schemas;
    for (const auto part : {families, image_families, indexing_families, transformer_families}) {
      for (const auto& [names, schema] : part()) {
        for (const std::string& name : split(names, ' ')) schemas.emplace(name, schema);
      }
    }
    return schemas;
  }();
  const auto found = kSchemas.find(op);
  return found != kSchemas.end() ? found->second : kPlain;
}

bool is_in_first_release(std::string_view op) {
  static const std::vector<std::string> kOperators = split(
      "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh BatchNormalization BitShift BitwiseAnd BitwiseNot "
      "BitwiseOr BitwiseXor Cast CastLike Ceil Celu Clip Concat ConstantOfShape Cos Cosh Div Dropout Elu Equal Erf "
      "Exp Expand Flatten Floor Gather Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual "
      "GroupNormalization HardSigmoid HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN "
      "LayerNormalization LeakyRelu Less LessOrEqual Log Log1p LogSoftmax LpNormalization MatMul Max Mean "
      "MeanVarianceNormalization Min Mish Mod Mul Neg Not Or PRelu Pow RMSNormalization Range Reciprocal ReduceL1 "
      "ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare "
      "Relu Reshape Round Selu Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign Split Sqrt "
      "Squeeze Sub Sum Swish Tan Tanh ThresholdedRelu Tile Transpose Trilu Unsqueeze Where Xor",
      ' ');
  return contains(kOperators, op);
}

void check_against_schema(const Node& node, std::int64_t opset) {
  const Schema& schema = schema_of(node.op);
  for (std::size_t i = schema.most_inputs; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].empty())
      refuse("it takes at most {}, and '{}' is one more", counted(schema.most_inputs, "input"), node.inputs[i]);
  }
  for (const auto& [name, given] : node.attributes) {
    const auto rule = std::ranges::find(schema.attributes, name, &AttributeRule::name);
    if (rule == schema.attributes.end()) {
      const auto known = mapped(schema.attributes, [](const AttributeRule& other) { return std::string(other.name); });
      refuse("its attribute '{}' is not supported{}", name, suggestion(name, known));
    }
    check_attribute(*rule, given, opset);
  }
}

}  // namespace fusion_cache::onnx
