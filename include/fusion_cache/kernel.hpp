#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusion_cache/fusion.hpp"

namespace fusion_cache {

/// Describes a hand-written OpenCL kernel, so that it is tuned, cached and launched like a fusion.
///
/// Sizes and constraints are Python-style expressions of the tuning parameters and of named dimensions, such as
/// "ceil(N / GROUP) * GROUP". A name in a buffer's shape is a named dimension. Expressions are parsed, never
/// executed. Declare the arguments in the order of the kernel's parameters. One thread at a time may use a builder.
class FUSION_CACHE_API KernelBuilder {
 public:
  /// Fills `outputs` from `inputs`, for the sizes of the named dimensions. An in-out buffer holds its old contents.
  using Reference =
      std::function<void(std::span<const std::span<const std::byte>> inputs,
                         std::span<const std::span<std::byte>> outputs, std::span<const std::int64_t> dimensions)>;

  /// `name` is the kernel's entry point. The files that `source` includes are read by `finish`.
  KernelBuilder(std::string name, std::string source, std::string options = "");
  ~KernelBuilder();
  KernelBuilder(KernelBuilder&& other) noexcept;
  KernelBuilder& operator=(KernelBuilder&& other) noexcept;

  /// A `#define` to tune. The first legal combination of the values, in their order, is the default.
  KernelBuilder& parameter(std::string name, const std::vector<std::int64_t>& values);
  /// The same with values that are any single word, such as "float4".
  KernelBuilder& text_parameter(std::string name, std::vector<std::string> values);
  /// A dimension that a constraint mentions is tuned for each size, not for each bucket.
  KernelBuilder& constraint(std::string expression);
  /// In work-items, for one to three axes. Without a local size, the driver chooses.
  KernelBuilder& geometry(std::vector<std::string> global, std::vector<std::string> local = {});

  /// The tuner fills an input with random values, or with copies of `sample`.
  KernelBuilder& input(std::string name, DType type, std::vector<std::string> shape,
                       std::span<const std::byte> sample = {});
  KernelBuilder& output(std::string name, DType type, std::vector<std::string> shape);
  /// A buffer that is read and written. At launch it is among the outputs.
  KernelBuilder& in_out(std::string name, DType type, std::vector<std::string> shape,
                        std::span<const std::byte> sample = {});
  /// A run-time scalar. The tuner uses its default.
  KernelBuilder& scalar(std::string name, DType type, Scalar default_value);
  /// An integer that is computed from the dimensions and parameters.
  KernelBuilder& size(DType type, std::string expression);
  KernelBuilder& local_memory(std::string bytes);

  /// Candidates are compared with the default configuration's output, unless one of these two is given.
  /// A reference kernel takes the same arguments. A callback is not stored in the cache.
  KernelBuilder& reference(std::string name, std::string source, std::vector<std::string> global);
  KernelBuilder& reference(Reference callback);
  /// How far a float may be from the reference, relative to its own size plus a typical one. The default is 1e-4.
  KernelBuilder& tolerance(double relative);

  /// Refuses a description that does not fit together. The source is first compiled by `warm` or `launch`.
  [[nodiscard]] Fusion finish() const;

 private:
  struct State;
  [[nodiscard]] State& state() const;
  std::unique_ptr<State> state_;
};

}  // namespace fusion_cache
