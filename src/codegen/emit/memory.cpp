#include "codegen/emit/memory.hpp"

#include <fmt/core.h>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "codegen/isa/cpu.hpp"
#include "codegen/isa/ptx.hpp"

namespace fusion_cache::codegen {
namespace {

constexpr std::int64_t kWidestAccess = 16;

std::string function_name(std::string_view verb, const Vector& vector) {
  return fmt::format("{}_{}x{}", verb, name_of(vector.type), vector.width);
}
std::string pointer(const Vector& vector) { return fmt::format("global {}* p", Vector{vector.type}.storage_name()); }
std::int64_t bytes_of(const Vector& vector) { return vector.width * ir::bytes_of(vector.type); }

bool converts_pairs(const Functions& functions, const Vector& vector) {
  return functions.target().has_pair_conversions() && ir::is_narrow_float(vector.type);
}

std::string unpack_function(Functions& functions, DType type) {
  const std::string body = type == DType::BF16 ? "return (float2)(as_float(word << 16), as_float(word & 0xFFFF0000u));"
                                               : fmt::format("float low, high;\n{}\nreturn (float2)(low, high);",
                                                             ptx::cvt_from_f16x2("low", "high", "word"));
  return functions.define("float2", fmt::format("unpack_{}", name_of(type)), "uint word", body);
}

/// Small elements travel as words, since compilers split vectors of them into narrow accesses.
Vector carrier(const Vector& vector) {
  return size_of(vector.type) >= 4 || bytes_of(vector) < 4 ? vector : Vector{DType::U32, bytes_of(vector) / 4};
}

/// The carrier in pieces that need no more than 16-byte alignment.
struct Pieces {
  explicit Pieces(const Vector& whole)
      : piece{whole.type, std::min(whole.width, kWidestAccess / ir::bytes_of(whole.type))},
        count(whole.width / piece.width) {}
  Vector piece;
  std::int64_t count;
};

std::string fetch_once_function(Functions& functions, std::int64_t words) {
  const Vector type{DType::U32, words};
  const auto names = tabulated(words, [](std::int64_t i) { return std::string(1, "abcd"[i]); });
  return functions.define(
      type.name(), "fetch_once_" + type.name(), "const global void* p",
      fmt::format("uint {0};\n{1}\nreturn ({2})({0});", join(names), ptx::ld_global_cs(names, "p"), type.name()));
}

std::string aligned_load(Functions& functions, const Vector& vector, bool once) {
  const Vector words = carrier(vector);
  const auto [piece, count] = Pieces(words);
  std::vector<std::string> parts;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::string place = fmt::format("((const global {}*)p)[{}]", piece.storage_name(), i);
    parts.push_back(once ? fmt::format("as_{}({}(&{}))", piece.storage_name(),
                                       fetch_once_function(functions, bytes_of(piece) / 4), place)
                         : place);
  }
  const std::string fetch = fmt::format("const {0} bits = ({0})({1});\n", words.storage_name(), join(parts));
  if (!converts_pairs(functions, vector)) {
    return fetch +
           fmt::format("return {};", decode_bits(functions, vector, fmt::format("as_{}(bits)", vector.storage_name())));
  }
  const auto pair = [&](std::int64_t i) {
    return fmt::format("{}({})", unpack_function(functions, vector.type), words.lane("bits", i));
  };
  return fetch + fmt::format("return {};", vector_of(vector.name(), words.width, pair));
}

std::string aligned_store(Functions& functions, const Vector& vector) {
  const Vector words = carrier(vector);
  std::string body = fmt::format("const {} bits = ", words.storage_name());
  if (converts_pairs(functions, vector)) {
    const auto pair = [&](std::int64_t i) {
      return fmt::format("{}({}, {})", pack_function(functions, vector.type), vector.lane("x", 2 * i),
                         vector.lane("x", 2 * i + 1));
    };
    body += vector_of(words.storage_name(), vector.width / 2, pair) + ";";
  } else {
    body += fmt::format("as_{}({});", words.storage_name(), encode_bits(functions, vector, "x"));
  }
  const auto [piece, count] = Pieces(words);
  for (std::int64_t i = 0; i < count; ++i) {
    std::string lanes = count == 1 ? "" : ".s";
    for (std::int64_t lane = 0; count > 1 && lane < piece.width; ++lane)
      lanes += fmt::format("{:x}", i * piece.width + lane);
    body += fmt::format("\n((global {}*)p)[{}] = bits{};", piece.storage_name(), i, lanes);
  }
  return body;
}

/// The type of a vector at any element's address.
std::string loose_type(const Vector& vector) {
  return fmt::format("typedef {} __attribute__((aligned({}))) loose;\n", vector.storage_name(), size_of(vector.type));
}

std::string unaligned_load(Functions& functions, const Vector& vector) {
  const bool is_loose = functions.target().splits_vloads();
  return fmt::format("{}return {};", is_loose ? loose_type(vector) : "",
                     decode_bits(functions, vector,
                                 is_loose ? "*(const global loose*)p" : fmt::format("vload{}(0, p)", vector.width)));
}

std::string unaligned_store(const Functions& functions, const Vector& vector, const std::string& bits) {
  return functions.target().splits_vloads() ? fmt::format("{}*(global loose*)p = {};", loose_type(vector), bits)
                                            : fmt::format("vstore{}({}, 0, p);", vector.width, bits);
}

/// Of `bits`, wherever its address allows that.
std::string streaming_store(const Functions& functions, const Vector& vector) {
  std::string body =
      fmt::format("if ((size_t)p % {} == 0) {{\n  union {{ {} all; uint4 pieces[{}]; }} words = {{bits}};\n",
                  kWidestAccess, vector.storage_name(), bytes_of(vector) / kWidestAccess);
  for (std::int64_t i = 0; i < bytes_of(vector) / kWidestAccess; ++i)
    body += fmt::format(
        "  {}\n", cpu::store_streaming(fmt::format("words.pieces[{}]", i), fmt::format("(global uint4*)p + {}", i)));
  return body + "  return;\n}\n" + unaligned_store(functions, vector, "bits");
}

}  // namespace

std::string decode_bits(Functions& functions, const Vector& vector, const std::string& bits) {
  if (ir::is_narrow_float(vector.type))
    return functions.expand(fmt::format("@from_{}($0)", name_of(vector.type)), vector, {bits});
  if (size_of(vector.type) >= 4) return bits;
  return fmt::format("convert_{}({}){}", vector.name(), bits, vector.type == DType::Bool ? " != 0" : "");
}

std::string encode_bits(Functions& functions, const Vector& vector, const std::string& value) {
  if (ir::is_narrow_float(vector.type))
    return functions.expand(fmt::format("@to_{}($0)", name_of(vector.type)), vector, {value});
  if (size_of(vector.type) >= 4) return value;
  return fmt::format("convert_{}({})", vector.storage_name(),
                     vector.type == DType::Bool ? grouped(value) + " & 1" : value);
}

std::string pack_function(Functions& functions, DType type) {
  return functions.define("uint", fmt::format("pack_{}", name_of(type)), "float low, float high",
                          fmt::format("uint word;\n{}\nreturn word;", ptx::cvt_to_pair(type, "word", "low", "high")));
}

bool is_aligned(const Vector& vector, std::int64_t alignment) {
  return alignment * ir::bytes_of(vector.type) >= std::min(bytes_of(vector), kWidestAccess);
}

std::string load_function(Functions& functions, const Vector& vector, bool aligned) {
  const std::string body = aligned ? aligned_load(functions, vector, false) : unaligned_load(functions, vector);
  return functions.define(vector.name(), function_name(aligned ? "load_aligned" : "load", vector),
                          "const " + pointer(vector), body);
}

std::string load_once_function(Functions& functions, const Vector& vector) {
  return functions.define(vector.name(), function_name("load_once", vector), "const " + pointer(vector),
                          aligned_load(functions, vector, true));
}

std::string prefetch_function(Functions& functions) {
  return functions.define("void", "fetch_early", "const global void* p", cpu::prefetch("p"));
}

std::string strided_load_function(Functions& functions, const Vector& vector) {
  const auto lane = [](std::int64_t i) { return fmt::format("p[{} * step]", i); };
  const std::string contiguous = load_function(functions, vector, false);
  const std::string body =
      fmt::format("if (step == 1) return {}(p);\nreturn {};", contiguous,
                  decode_bits(functions, vector, vector_of(vector.storage_name(), vector.width, lane)));
  return functions.define(vector.name(), function_name("load_strided", vector),
                          fmt::format("const {}, long step", pointer(vector)), body);
}

std::string store_function(Functions& functions, const Vector& vector, bool aligned) {
  const std::string body = aligned ? aligned_store(functions, vector)
                                   : unaligned_store(functions, vector, encode_bits(functions, vector, "x"));
  return functions.define("void", function_name(aligned ? "store_aligned" : "store", vector),
                          fmt::format("{}, {} x", pointer(vector), vector.name()), body);
}

std::string strided_store_function(Functions& functions, const Vector& vector, bool once) {
  once = once && bytes_of(vector) >= kWidestAccess;
  const std::string whole = once ? streaming_store(functions, vector) : unaligned_store(functions, vector, "bits");
  const std::string body = fmt::format(R"(const {0} bits = {1};
if (step == 1 && first_lane == 0) {{
  {4}
  return;
}}
{3} lanes[{2}];
vstore{2}(bits, 0, lanes);
#pragma unroll 1
for (long lane = first_lane; lane < {2}; ++lane) p[lane * step] = lanes[lane];)",
                                       vector.storage_name(), encode_bits(functions, vector, "x"), vector.width,
                                       Vector{vector.type}.storage_name(), replace_all(whole, "\n", "\n  "));
  return functions.define("void", function_name(once ? "store_once" : "store_strided", vector),
                          fmt::format("{}, {} x, long step, long first_lane", pointer(vector), vector.name()), body);
}

}  // namespace fusion_cache::codegen
