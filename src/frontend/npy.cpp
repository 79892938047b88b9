#include "frontend/npy.hpp"

#include <algorithm>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/number.hpp"

namespace fusion_cache::frontend {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kHeaderAlignment = 64;

std::string type_code(DType type) {
  const char kind = type == DType::Bool ? 'b' : ir::is_float(type) ? 'f' : ir::is_signed(type) ? 'i' : 'u';
  return fmt::format("{}{}", kind, size_of(type));
}

/// What follows `key:` in the header's dictionary.
std::string_view entry(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) refuse("its header has no '{}'", key);
  return trimmed(header.substr(colon + 1));
}

std::vector<std::int64_t> read_shape(std::string_view text) {
  const std::size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos) refuse("its shape is not a tuple");
  std::vector<std::int64_t> shape;
  for (const std::string& item : split(trimmed(text.substr(1, close - 1)), ',')) {
    const auto size = parse_number<std::int64_t>(trimmed(replace_all(item, "L", "")));
    if (!size || *size < 0) refuse("its shape holds something other than sizes");
    shape.push_back(*size);
  }
  if (shape.size() > kMaxRank) refuse("it has {} axes, and the limit is {}", shape.size(), kMaxRank);
  return shape;
}

DType read_type(std::string_view code) {
  for (auto type = DType::Bool; ir::is_known(type); type = static_cast<DType>(static_cast<int>(type) + 1)) {
    if (!code.empty() && code.substr(1) == type_code(type)) return type;
  }
  refuse("its element type is not a bool, an integer, or a float of 2, 4 or 8 bytes");
}

std::string to_row_major(const Array& array) {
  const std::size_t width = size_of(array.type);
  std::string bytes(array.bytes.size(), 0);
  for (std::size_t i = 0; i < bytes.size() / width; ++i) {
    std::size_t from = 0;
    for (std::size_t axis = array.shape.size(), rest = i; axis-- > 0;) {
      const auto extent = static_cast<std::size_t>(array.shape[axis]);
      from = from * extent + rest % extent;
      rest /= extent;
    }
    array.bytes.copy(&bytes[i * width], width, from * width);
  }
  return bytes;
}

Array parse(std::string_view file) {
  if (!file.starts_with(kMagic) || file.size() < 12) refuse("it is not a .npy file");
  if (file[6] < 1 || file[6] > 3) refuse("its format version is not 1, 2 or 3");
  const DType length_type = file[6] == 1 ? DType::U16 : DType::U32;
  const auto length = static_cast<std::size_t>(ir::load_element(&file[8], length_type).bits);
  file.remove_prefix(8 + size_of(length_type));
  if (length > file.size()) refuse("it ends inside its header");
  const std::string_view header = file.substr(0, length);
  file.remove_prefix(length);

  const std::string_view quoted = entry(header, "descr");
  const std::string_view code = quoted.empty() ? quoted : quoted.substr(1, quoted.find(quoted[0], 1) - 1);
  Array array{read_type(code), read_shape(entry(header, "shape")), {}};
  const std::size_t width = size_of(array.type);
  std::size_t bytes = width;
  for (const std::int64_t extent : array.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) refuse("its shape is too large");
  }
  if (bytes != file.size()) refuse("its shape needs {} bytes of data, but it has {}", bytes, file.size());

  array.bytes = file;
  for (std::size_t at = 0; code[0] == '>' && at < bytes; at += width)
    std::reverse(&array.bytes[at], &array.bytes[at] + width);
  if (entry(header, "fortran_order").starts_with("True")) array.bytes = to_row_major(array);
  return array;
}

}  // namespace

Array parse_npy(std::string_view file, const std::string& file_name) {
  try {
    return parse(file);
  } catch (const Error& error) {
    refuse("cannot read {}: {}", file_name, error.what());
  }
}

std::string print_npy(const Array& array) {
  if (array.type == DType::BF16) return print_npy(converted(array, DType::F32));
  const std::string sizes = join(mapped(array.shape, [](std::int64_t size) { return std::to_string(size); }));
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   size_of(array.type) == 1 ? '|' : '<', type_code(array.type), sizes,
                                   array.shape.size() == 1 ? "," : "");
  const std::size_t prefix = kMagic.size() + 4;
  header.append(kHeaderAlignment - 1 - (prefix + header.size()) % kHeaderAlignment, ' ');
  header += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size() % 256),
                                       static_cast<char>(header.size() / 256)};
  return std::string(kMagic) + version_and_length + header + array.bytes;
}

Array converted(const Array& array, DType type) {
  const std::size_t count = array.bytes.size() / size_of(array.type);
  Array result{type, array.shape, std::string(count * size_of(type), 0)};
  for (std::size_t i = 0; i < count; ++i) {
    const ir::Number value = ir::load_element(&array.bytes[i * size_of(array.type)], array.type);
    ir::store_element(&result.bytes[i * size_of(type)], type, ir::convert(value, array.type, type));
  }
  return result;
}

}  // namespace fusion_cache::frontend
