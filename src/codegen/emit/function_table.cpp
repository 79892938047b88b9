// The polynomials are minimax fits. docs/language.md gives their measured errors.

#include "codegen/emit/function_table.hpp"

#include <algorithm>
#include <array>

namespace fusion_cache::codegen {
namespace {

bool any_type(const Target& /*target*/, DType /*type*/) { return true; }
bool bools(const Target& /*target*/, DType type) { return type == DType::Bool; }
bool floats(const Target& /*target*/, DType type) { return ir::is_float(type); }
bool signed_integers(const Target& /*target*/, DType type) { return ir::is_signed(type); }
bool unsigned_integers(const Target& /*target*/, DType type) { return ir::is_unsigned(type); }
bool f32(const Target& /*target*/, DType type) { return register_type(type) == DType::F32; }
bool own_f32(const Target& target, DType type) { return target.needs_own_math() && f32(target, type); }
bool own_floats(const Target& target, DType type) { return target.needs_own_math() && floats(target, type); }
bool own_f64(const Target& target, DType type) { return target.needs_own_math() && type == DType::F64; }
bool native_f32(const Target& target, DType type) { return target.has_native_math() && f32(target, type); }
bool native_floats(const Target& target, DType type) { return target.has_native_math() && floats(target, type); }

// clang-format off
// Once one lane holds a huge angle, PoCL reduces all lanes by a method that is wrong for small ones.
#define PERIODIC(name) {#name, own_floats, "$T x",            \
    "const $T small = fabs(x) < 0x1p23f ? x : ($T)(0);\n"     \
    "if (!any(($I)(small != x))) return " #name "(x);\n"      \
    "return small == x ? " #name "(small) : " #name "(x);"}

// On vectors of doubles, PoCL's fmod may never return, and its pow is wrong for some large bases.
#define LANE_BY_LANE(name) {#name, own_f64, "$T x, $T y",                                       \
    "union { $T all; double lanes[vec_step($T)]; } a = {x}, b = {y};\n"                             \
    "for (int i = 0; i < vec_step($T); ++i) a.lanes[i] = " #name "(a.lanes[i], b.lanes[i]);\n"  \
    "return a.all;"}
// clang-format on

/// The first row that serves is taken.
constexpr auto kFunctions = std::to_array<FunctionTemplate>({
    {"mad", native_floats, "$T x, $T y, $T z", "return fma(x, y, z);"},
    // Unlike fma(), this is never emulated, and stays one vector instruction on a CPU.
    {"mad", floats, "$T x, $T y, $T z", "#pragma OPENCL FP_CONTRACT ON\nreturn x * y + z;"},
    {"mad", any_type, "$T x, $T y, $T z", "return as_$T(as_$U(x) * as_$U(y) + as_$U(z));"},
    {"reciprocal", native_f32, "$T x", "return native_recip(x);"},
    {"reciprocal", floats, "$T x", "return 1 / x;"},
    {"minimum", floats, "$T x, $T y", "return x < y || x != x ? x : y;"},
    {"maximum", floats, "$T x, $T y", "return x > y || x != x ? x : y;"},
    // These pass over a NaN in y, and are one instruction on either kind of device.
    {"lesser", own_floats, "$T x, $T y", "return y < x ? y : x;"},
    {"lesser", floats, "$T x, $T y", "return fmin(x, y);"},
    {"greater", own_floats, "$T x, $T y", "return y > x ? y : x;"},
    {"greater", floats, "$T x, $T y", "return fmax(x, y);"},
    {"signum", floats, "$T x", "return x > 0 ? ($T)(1) : x < 0 ? ($T)(-1) : x + 0;"},
    {"floor_remainder", floats, "$T x, $T y", R"(
const $T rest = @fmod(x, y);
return rest == 0 ? copysign(rest, y) : (rest < 0) != (y < 0) ? rest + y : rest;)"},
    {"floor_divide", floats, "$T x, $T y", R"(
const $T rest = @fmod(x, y);
const $T quotient = rint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0) ? ($T)(1) : ($T)(0));
return y == 0 ? x / y : quotient == 0 ? copysign(quotient, x / y) : quotient;)"},

    {"exp", own_f32, "$T x", R"(
x = x < -104.0f ? ($T)(-104.0f) : x;
x = x > 89.0f ? ($T)(89.0f) : x;
// Adding 1.5 * 2^23 leaves the nearest multiple of ln 2 in the low bits.
const $T shifted = @mad(x, 1.44269502f, 12582912.0f);
const $T n = shifted - 12582912.0f;
const $T r = @mad(n, 2.12194442e-4f, @mad(n, -0.693359375f, x));
$T p = @mad(r, 0.00139471341f, 0.00836700015f);
p = @mad(@mad(@mad(p, r, 0.0416662768f), r, 0.166665405f), r, 0.5f);
p = @mad(p, r * r, r) + 1.0f;
// 2^n in two halves, so that results near the ends of the range are right.
const $U biased = as_$U(shifted) - (0x4B400000u - 254u);
const $U first = biased >> 1;
return p * as_$T(first << 23) * (x == -104.0f ? ($T)(0.0f) : as_$T((biased - first) << 23));)"},
    {"log", own_f32, "$T x", R"(
const $I is_tiny = x < FLT_MIN;
// Split x into 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
const $U bits = as_$U(is_tiny ? x * 0x1p24f : x) - 0x3F3504F3u;
const $T n = convert_$T(as_$I(bits) >> 23) - (is_tiny ? ($T)(24.0f) : ($T)(0.0f));
const $T f = as_$T((bits & 0x7FFFFFu) + 0x3F3504F3u) - 1.0f;
$T p = @mad(@mad(@mad(f, -0.0783039778f, 0.12996076f), f, -0.132011682f), f, 0.14164634f);
p = @mad(@mad(@mad(p, f, -0.166123465f), f, 0.200029746f), f, -0.250014603f);
p = @mad(@mad(p, f, 0.333333075f), f, -0.499999911f);
const $T result = @mad(n, 0.693359375f, @mad(p, f * f, n * -2.12194442e-4f) + f);
return x > 0 && x < INFINITY ? result : x == 0 ? ($T)(-INFINITY) : x < 0 ? ($T)(NAN) : x;)"},
    {"tanh", own_f32, "$T x", R"(
const $T a = fabs(x);
const $T s = a * a;
$T p = @mad(@mad(s, -0.00570645789f, 0.020648947f), s, -0.0537461713f);
p = @mad(@mad(p, s, 0.133315772f), s, -0.333332896f);
// exp(2b) is 2^n * (1 + q). This range needs fewer steps than all of exp's.
const $T b = a > 10.0f ? ($T)(10.0f) : a;
const $T shifted = @mad(b, 2.88539004f, 12583039.0f);
const $T n = shifted - 12583039.0f;
const $T r = @mad(n, 1.06097221e-4f, @mad(n, -0.3466796875f, b));
const $T r2 = r * r;
const $T high = @mad(r2, 0.0892616582f, @mad(r, 0.267744005f, 0.666660429f));
const $T q = @mad(@mad(high, r2, @mad(r, 1.33332324f, 2.0f)), r2, r + r);
const $T scale = as_$T(as_$U(shifted) << 23);
const $T magnitude = a < 0.625f ? @mad(p * s, a, a) : 1.0f - 2.0f / @mad(q, scale, scale + 1.0f);
return as_$T(as_$U(magnitude) | (as_$U(x) & 0x80000000u));)"},
    // NVIDIA's own has a branch, which keeps neighbouring elements from overlapping.
    {"tanh", native_f32, "$T x", R"(
const $T a = fabs(x);
const $T s = a * a;
$T p = @mad(@mad(s, -0.00570645789f, 0.020648947f), s, -0.0537461713f);
p = @mad(@mad(p, s, 0.133315772f), s, -0.333332896f);
const $T near = @mad(p * s, a, a);
const $T far = @mad(@reciprocal(@flushing_exp2(a * 2.88539004f) + 1.0f), -2.0f, 1.0f);
return copysign(a < 0.625f ? near : far, x);)"},
    {"erf", own_f32, "$T x", R"(
const $T a = fabs(x);
const $T s = a * a;
$T near = @mad(@mad(@mad(s, 7.88912294e-5f, -8.02084222e-4f), s, 0.00518953567f), s, -0.0268544443f);
near = @mad(@mad(@mad(near, s, 0.112836003f), s, -0.37612626f), s, 0.128379166f);
const $T t = (a > 4.0f ? ($T)(4.0f) : a) - 1.0f;
$T far = @mad(@mad(@mad(t, 1.92113148e-4f, -0.0023124218f), t, 0.0138023458f), t, -0.0595892519f);
far = @mad(@mad(@mad(far, t, -1.21643305f), t, -3.80721855f), t, -2.66841674f);
const $T magnitude = a < 1.0f ? @mad(near, a, a) : 1.0f - @modest_exp2(far);
return as_$T(as_$U(magnitude) | (as_$U(x) & 0x80000000u));)"},
    // For results in f16 or bf16. The error is absolute, and below 1e-6, as that of the sum is.
    {"one_plus_erf", native_f32, "$T x", R"(
const $T t = fabs(x);
$T p = @mad(@mad(t, -0.00294410321f, 0.0295898616f), t, -0.148665428f);
p = @mad(@mad(p, t, -0.918509424f), t, -1.62788904f);
const $T tail = @flushing_exp2(p * t);
return x > 0 ? 2.0f - tail : tail;)"},
    PERIODIC(sin),
    PERIODIC(cos),
    PERIODIC(tan),
    LANE_BY_LANE(fmod),
    LANE_BY_LANE(pow),
    // 2^x for x between -100 and 100.
    {"modest_exp2", native_f32, "$T x", "return @flushing_exp2(x);"},
    {"modest_exp2", f32, "$T x", R"(
const $T shifted = x + 12582912.0f;
const $T r = (x - (shifted - 12582912.0f)) * 0.693147182f;
$T p = @mad(r, 0.00139471341f, 0.00836700015f);
p = @mad(@mad(@mad(p, r, 0.0416662768f), r, 0.166665405f), r, 0.5f);
return (@mad(p, r * r, r) + 1.0f) * as_$T((as_$U(shifted) + 127u) << 23);)"},
    // Scaled, since the fast reciprocal flushes a subnormal result.
    {"sigmoid", native_f32, "$T x", "return 0.25f * @reciprocal(@mad(@exp(-x), 0.25f, 0.25f));"},
    {"sigmoid", floats, "$T x", "return @reciprocal(1 + @exp(-x));"},
    {"gelu", f32, "$T x", R"(
// p is log2 of the normal distribution's tail beyond t.
const $T t = fabs(x);
$T p = @mad(@mad(@mad(t, -4.7279616e-7f, 8.28932571e-6f), t, -2.45487026e-5f), t, -5.5898499e-4f);
p = @mad(@mad(@mad(p, t, 0.00764764007f), t, -0.0529137924f), t, -0.459069401f);
p = @mad(@mad(p, t, -1.15112185f), t, -0.999999702f);
const $T tail = t < 6.0f ? @modest_exp2(p) : ($T)(0.0f);
return x * (x > 0 ? 1.0f - tail : tail);)"},
    {"gelu", floats, "$T x", "return 0.5 * x * erfc(x * -M_SQRT1_2);"},

    {"from_f16", floats, "$H bits", "return vload_half$N(0, (const half*)&bits);"},
    {"to_f16", floats, "$T x", "$H bits;\nvstore_half$N_rte(x, 0, (half*)&bits);\nreturn bits;", "$H"},
    {"from_bf16", floats, "$H bits", "return as_$T(convert_$U(bits) << 16);"},
    {"to_bf16", floats, "$T x", R"(
const $U bits = as_$U(x);
return convert_$H(x != x ? ($U)(0x7FC0) : (bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);)",
     "$H"},

    {"invert", bools, "$T x", "return !x;"},
    {"invert", any_type, "$T x", "return ~x;"},
    {"magnitude", signed_integers, "$T x", "return x < 0 ? as_$T(-as_$U(x)) : x;"},
    {"magnitude", unsigned_integers, "$T x", "return x;"},
    {"signum", signed_integers, "$T x", "return x > 0 ? ($T)(1) : x < 0 ? ($T)(-1) : x;"},
    {"signum", unsigned_integers, "$T x", "return x > 0 ? ($T)(1) : x;"},
    // Dividing by 0, or the least integer by -1, may trap.
    {"safe_divisor", signed_integers, "$T y", "return y == 0 || y == -1 ? ($T)(1) : y;"},
    {"safe_divisor", unsigned_integers, "$T y", "return y == 0 ? ($T)(1) : y;"},
    {"floor_remainder", signed_integers, "$T x, $T y", R"(
const $T rest = x % @safe_divisor(y);
return rest != 0 && (rest ^ y) < 0 ? rest + y : rest;)"},
    {"floor_remainder", unsigned_integers, "$T x, $T y", "return x % @safe_divisor(y);"},
    {"floor_divide", signed_integers, "$T x, $T y", R"(
const $T quotient = x / @safe_divisor(y);
const $T rest = x - quotient * @safe_divisor(y);
return y == 0 ? y : y == -1 ? as_$T(-as_$U(x)) : rest != 0 && (rest ^ y) < 0 ? quotient - 1 : quotient;)"},
    {"floor_divide", unsigned_integers, "$T x, $T y", "return y == 0 ? y : x / @safe_divisor(y);"},
    {"shift_left", any_type, "$T x, $T y", "return as_$U(y) < $B ? as_$T(as_$U(x) << as_$U(y)) : ($T)(0);"},
    {"shift_right", signed_integers, "$T x, $T y", "return x >> (as_$U(y) < $B ? y : ($T)($B - 1));"},
    {"shift_right", unsigned_integers, "$T x, $T y", "return y < $B ? x >> y : ($T)(0);"},
    {"wrapping_power", any_type, "$T x, $T y", R"(
$U result = 1;
$U base = as_$U(x);
for (uint bit = 0; bit < $B; ++bit, base *= base) result = (as_$U(y) >> bit & 1) != 0 ? result * base : result;
return as_$T(result);)"},
    {"power", signed_integers, "$T x, $T y", "return y >= 0 || x == 1 || x == -1 ? @wrapping_power(x, y) : ($T)(0);"},
    {"power", unsigned_integers, "$T x, $T y", "return @wrapping_power(x, y);"},
});

}  // namespace

const FunctionTemplate* find_function(std::string_view name, const Target& target, DType type) {
  const auto* row = std::ranges::find_if(
      kFunctions, [&](const FunctionTemplate& f) { return f.name == name && f.serves(target, type); });
  return row == kFunctions.end() ? nullptr : row;
}

}  // namespace fusion_cache::codegen
