#include "tune/workload.hpp"

#include "base/collections.hpp"
#include "base/random.hpp"

namespace fusion_cache::tune {

Workload Workload::shaped(const ir::Signature& signature, std::span<const std::int64_t> sizes) {
  Workload workload{{sizes.begin(), sizes.end()}};
  for (std::size_t i = 0; i < signature.tensor_count(); ++i) {
    const ir::TensorType& tensor = signature.tensor(i);
    workload.buffers.push_back(
        {tensor.name, tensor.type, element_count(tensor.shape).evaluate(sizes), "", i >= signature.inputs.size()});
    append(workload.symbols, evaluate(dense_strides(tensor.shape), sizes));
  }
  return workload;
}

std::int64_t Workload::bytes() const {
  std::int64_t total = 0;
  for (const Buffer& buffer : buffers) total += buffer.bytes();
  return total;
}

std::string random_pattern(DType type, std::int64_t elements, std::uint64_t seed, const RandomValues& values) {
  constexpr std::int64_t kPeriod = 65521;
  const std::size_t width = size_of(type);
  const std::int64_t limit = type == DType::Bool ? 2 : width == 1 ? 256 : values.integer_limit;
  Random random(seed);
  std::string bytes(static_cast<std::size_t>(std::clamp<std::int64_t>(elements, 1, kPeriod)) * width, 0);
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    ir::store_element(&bytes[at], type,
                      ir::is_float(type) ? ir::Number::of_real(random.uniform(values.low, 2))
                                         : ir::Number{random.between(0, limit - 1)});
  }
  return bytes;
}

}  // namespace fusion_cache::tune
