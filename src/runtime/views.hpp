#pragma once

#include "definition/own_kernel.hpp"
#include "fusion_cache/cache.hpp"
#include "ir/signature.hpp"
#include "plan/appends.hpp"

namespace fusion_cache::runtime {

/// Checks the caller's tensors for one launch. It keeps its memory, so that a launch allocates nothing.
class Views {
 public:
  using InputsOfOutputs = std::vector<std::vector<std::uint32_t>>;

  /// Works out the dimensions. Refuses tensors that have the wrong shape or reach outside their buffers.
  /// The last `weights` of the inputs need no buffers.
  void bind(const ir::Signature& signature, std::span<const TensorView> inputs, std::span<const TensorView> outputs,
            std::size_t weights = 0);

  [[nodiscard]] const std::vector<std::int64_t>& sizes() const { return sizes_; }
  /// After `bind`: notes which of the fusion's appends find their input at the start of their output.
  void find_appends_in_place(std::span<const plan::Append> appends);
  [[nodiscard]] bool is_appended_in_place(std::size_t output) const {
    return tensors_[signature_->inputs.size() + output].old.has_value();
  }
  /// Of each tensor. `needs_alignment` is false where a tensor may start anywhere.
  std::span<const plan::Layout> layouts(bool needs_alignment);
  /// Refuses a tensor that is not row-major from the start of its buffer, and an image other than the one described.
  void expect_plain(const definition::OwnKernel& kernel) const;
  /// Refuses a buffer of another context, and one whose flags forbid kernels its use.
  void check_access(cl_context context) const;
  /// Refuses an output that shares memory with anything but the very view of one of the inputs that are listed for it,
  /// or the input that it appends to. Gives the inputs that have to be copied for that. The plan has left the old
  /// elements of the `appended` outputs to steps of their own.
  [[nodiscard]] std::vector<std::size_t> check_overlaps(const InputsOfOutputs& in_place, const InputsOfOutputs& by_copy,
                                                        std::span<const std::uint32_t> appended) const;

  [[nodiscard]] std::size_t count() const { return tensors_.size(); }
  [[nodiscard]] const TensorView& view(std::size_t which) const { return *tensors_[which].view; }
  [[nodiscard]] std::span<const std::int64_t> strides(std::size_t which) const {
    return std::span(tensors_[which].strides).first(view(which).shape.values().size());
  }

  struct Tensor {
    const TensorView* view;
    std::array<std::int64_t, kMaxRank> strides;
    std::int64_t element_bytes;
    bool is_row_major;
    cl_mem root;  ///< the buffer, or the one that it is a part of
    // In bytes from the root's start; equal where the tensor is empty.
    std::int64_t begin;
    std::int64_t end;
    std::int64_t start = 0;               ///< of its first element
    std::optional<std::size_t> old = {};  ///< of an output: the input that lies at its start
  };
  [[nodiscard]] const Tensor& tensor(std::size_t which) const { return tensors_[which]; }

 private:
  void place(std::size_t which, const TensorView& view, bool is_weight);
  void expect_image(std::size_t which, const program::ImageFormat& format) const;
  [[nodiscard]] std::string describe(std::size_t which) const;

  const ir::Signature* signature_ = nullptr;
  std::vector<std::optional<std::span<const std::int64_t>>> shapes_;
  std::vector<std::int64_t> sizes_;
  std::vector<Tensor> tensors_;
  std::vector<plan::Layout> layouts_;
};

}  // namespace fusion_cache::runtime
