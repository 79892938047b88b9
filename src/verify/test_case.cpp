#include "verify/test_case.hpp"

#include "base/collections.hpp"

namespace fusion_cache::verify {

ir::Number TestCase::Tensor::at(std::int64_t index) const {
  const auto spike = std::ranges::lower_bound(spikes, index, {}, &Spike::index);
  if (spike != spikes.end() && spike->index == index) return spike->value;
  return ir::load_element(&pattern[static_cast<std::size_t>(place.position_of(index)) * size_of(type) % pattern.size()],
                          type);
}

TestCase TestCase::shaped(const ir::Signature& signature, std::span<const std::int64_t> sizes, Layout layout,
                          const plan::Variant& variant) {
  TestCase test{{sizes.begin(), sizes.end()}};
  for (std::size_t i = 0; i < signature.tensor_count(); ++i) {
    const ir::TensorType& tensor = signature.tensor(i);
    Layout own = layout;
    if (!variant.dense && variant.layout_of(i) == plan::Layout::Pitched) own = Layout::Pitched;
    if (!variant.dense && variant.layout_of(i) == plan::Layout::Dense)
      own = layout == Layout::Padded ? Layout::Aligned : Layout::Word;
    test.tensors.push_back({tensor.name, tensor.type, Placement::of(evaluate(tensor.shape, sizes), tensor.type, own, i),
                            i >= signature.inputs.size()});
  }
  return test;
}

std::vector<std::int64_t> TestCase::symbols() const {
  std::vector<std::int64_t> all = sizes;
  for (const Tensor& tensor : tensors) append(all, tensor.place.strides);
  return all;
}

std::int64_t TestCase::bytes() const {
  std::int64_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.bytes();
  return total;
}

reference::Evaluator TestCase::evaluator(const ir::Descriptor& kernel) const {
  std::size_t tensor = 0;
  std::size_t scalar = 0;
  const auto positions = tabulated(std::size_t{kernel.parameter_count}, [&](std::size_t which) {
    return kernel.nodes[which].op == ir::Op::Tensor ? tensor++ : scalar++;
  });
  return {kernel, sizes, [this, &kernel, positions](std::size_t which, std::int64_t index) {
            return kernel.nodes[which].op == ir::Op::Tensor ? tensors[positions[which]].at(index)
                                                            : scalars[positions[which]];
          }};
}

}  // namespace fusion_cache::verify
