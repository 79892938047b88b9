// Launches on NumPy's, PyOpenCL's and our own arrays.

#pragma once

#include "cache.hpp"
#include "frontend/trace/trace.hpp"
#include "numpy.hpp"

namespace fusion_cache::python {

/// Outputs are made in the last of these places that an input is in.
enum class Place : std::uint8_t { Host, Device, PyOpenCL };

/// Nothing for what is no array.
std::optional<Place> place_of(nb::handle value);

/// One launch. It is made and destroyed with the GIL.
class Launch {
 public:
  struct Tensor {
    nb::object array;  ///< held, since another thread may take it out of its list or dict
    Place place;
    DType type{};
    TensorView view = {};
    std::unique_ptr<HostArray> host = {};
  };
  using Enqueue = std::function<void(Cache&, std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                                     const LaunchOptions&)>;

  const Tensor& add_input(nb::handle array, Place place);
  /// A constant, which does not decide where the outputs go.
  void add_constant(nb::handle array);
  /// Points each tensor among a trace's arguments at the shape of its input, until another one is added.
  void give_shapes(std::vector<frontend::TraceInput>& arguments) const;
  [[nodiscard]] std::vector<std::vector<std::int64_t>> input_shapes() const;
  /// The cache of an input of ours, or else the queue of one of PyOpenCL's, or else None.
  [[nodiscard]] nb::object home() const;

  /// Before the outputs.
  void use(nb::handle cache);
  /// The caller's own.
  void add_output(nb::handle array);
  nb::object make_output(DType type, const Extents& shape);
  nb::list make_outputs(const ir::Signature& signature, const std::vector<std::vector<std::int64_t>>& shapes);

  /// Refuses tensors of other types than the fusion's. It waits only for outputs on the host.
  void run(const Fusion& fusion, const Enqueue& enqueue = {});

  LaunchOptions options;

 private:
  static Tensor described(nb::handle array, Place place, bool is_written);
  void expect_types(const ir::Signature& signature) const;
  /// Makes the launch wait for what PyOpenCL has begun.
  void follow(const Tensor& tensor);
  cl_mem stage(const HostArray& host, bool is_written, bool shares_memory);
  void fetch_outputs() const;
  /// Makes PyOpenCL wait for the launch.
  void announce(cl_event done) const;

  nb::handle cache_object_;
  PyCache* cache_ = nullptr;
  Place place_ = Place::Host;
  bool has_callers_outputs_ = false;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<std::shared_ptr<stream::Storage>> staged_;
  std::vector<cl_command_queue> other_queues_;
  std::vector<opencl::Event> awaited_;
};

/// `Cache.run`, which makes the outputs, and `Cache.launch`, which takes them.
nb::list run_fusion(nb::handle cache, const Fusion& fusion, const nb::tuple& inputs, const nb::dict& scalars);
void launch_fusion(nb::handle cache, const Fusion& fusion, const nb::tuple& inputs, const nb::tuple& outputs,
                   const nb::dict& scalars);

}  // namespace fusion_cache::python
