#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusion_cache/cache.hpp"

namespace fusion_cache {

/// Describes a hand-written OpenCL kernel, or a pipeline of them, so that it is tuned, cached and launched like a
/// fusion.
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
  /// Makes the tuner's test data. The buffers come filled as they would be without it.
  using Data =
      std::function<void(std::span<const std::span<std::byte>> inputs, std::span<const std::span<std::byte>> outputs,
                         std::span<const std::int64_t> dimensions)>;

  /// A field of a struct, or with a `count`, an array or a vector. `offset` is in bytes.
  struct Member {
    std::string name;
    DType type;
    std::size_t offset = 0;
    std::size_t count = 1;
  };

  /// `name` is the kernel's entry point, or the name of a pipeline. The files that `source` includes are read by
  /// `finish`.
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
  /// The same with a name, for a stage to use.
  KernelBuilder& local_memory(std::string name, std::string bytes);
  /// A buffer that the library provides, and that is not compared. Its shape may depend on the parameters.
  KernelBuilder& temporary(std::string name, DType type, std::vector<std::string> shape);
  /// A vector or a struct, passed by value. Its `members` are run-time scalars, and the rest is constant.
  KernelBuilder& value(std::string name, std::span<const std::byte> default_value);
  /// `shape` ends in the height and the width. At launch, the pixel's channels are one more axis. Without a `type`, the
  /// image has as many dimensions as the shape.
  KernelBuilder& input_image(std::string name, cl_image_format format, std::vector<std::string> shape,
                             cl_mem_object_type type = 0);
  KernelBuilder& output_image(std::string name, cl_image_format format, std::vector<std::string> shape,
                              cl_mem_object_type type = 0);
  KernelBuilder& sampler(std::string name, bool normalized_coordinates, cl_addressing_mode addressing,
                         cl_filter_mode filter);

  // These three say more about the argument that was declared last.
  /// It is a struct, or its last axis is one. Each member gets its own random values, and is compared by its own type.
  KernelBuilder& members(const std::vector<Member>& list);
  /// The tuner fills element `i` with this expression, which may use the dimensions and `random()`.
  KernelBuilder& generator(std::string expression);
  /// What the kernel leaves in this output is not compared.
  KernelBuilder& unchecked();
  /// For data that takes a program to make, such as a sparse matrix. A callback is not stored in the cache.
  KernelBuilder& data(Data callback);

  /// Adds a launch to a pipeline, which then needs no `geometry`. `kernel` is an entry point of the source. Its
  /// arguments are the names of declared ones; that of a `size` is its expression.
  KernelBuilder& stage(std::string kernel, std::vector<std::string> arguments, std::vector<std::string> global,
                       std::vector<std::string> local = {}, std::vector<std::string> offset = {});

  /// Candidates are compared with the default configuration's output, unless one of these two is given.
  /// A reference kernel takes the declared arguments, without the temporaries. A callback is not stored in the cache.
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
