#include "opencl/clblast.hpp"

#include <clblast.h>
#include <clblast_c.h>

#include <mutex>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "opencl/shared_library.hpp"
#include "search/space.hpp"

namespace fusion_cache::opencl {
namespace {

using Parameters = std::unordered_map<std::string, std::size_t>;
/// By the name of CLBlast's kernel.
using Overrides = std::vector<std::pair<std::string, Parameters>>;

/// `clblast::RetrieveParameters`, which the C interface lacks.
constexpr const char* kRetrieveParameters =
    "_ZN7clblast18RetrieveParametersEP13_cl_device_idRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_"
    "9PrecisionERSt13unordered_mapIS7_mSt4hashIS7_ESt8equal_toIS7_ESaISt4pairIS8_mEEE";

const SharedLibrary& library() {
  static const SharedLibrary kLibrary("libclblast.so.1");
  return kLibrary;
}

#define CLBLAST(name) library().function<decltype(name)>(#name)

std::mutex& parameters_mutex() {
  static std::mutex mutex;
  return mutex;
}

void check_clblast(int status) {
  if (status != 0) fail(ErrorKind::Device, "CLBlast failed with status {}", status);
}

Overrides overrides_of(const std::string& text) {
  Parameters xgemm;
  for (const auto& [name, value] : search::settings_of(text)) {
    if (const auto number = parse_number<std::size_t>(value)) xgemm[name] = *number;
  }
  if (xgemm.empty()) return {};
  // Below this size, CLBlast would use another kernel.
  return {{"Xgemm", xgemm}, {"GemmRoutine", {{"XGEMM_MIN_INDIRECT_SIZE", 0}}}};
}

void set(const Device& device, DType type, const Overrides& overrides) {
  for (const auto& [kernel, parameters] : overrides) {
    auto names = mapped(parameters, [](const auto& entry) { return entry.first.c_str(); });
    const auto values = mapped(parameters, [](const auto& entry) { return entry.second; });
    const auto precision = type == DType::F64 ? CLBlastPrecisionDouble : CLBlastPrecisionSingle;
    check_clblast(CLBLAST(CLBlastOverrideParameters)(device.id, kernel.c_str(), precision, names.size(), names.data(),
                                                     values.data()));
  }
}

Overrides current(const Device& device, DType type, Overrides kernels) {
  for (auto& [kernel, parameters] : kernels) {
    const auto precision = type == DType::F64 ? clblast::Precision::kDouble : clblast::Precision::kSingle;
    check_clblast(static_cast<int>(library().function<decltype(clblast::RetrieveParameters)>(kRetrieveParameters)(
        device.id, kernel, precision, parameters)));
  }
  return kernels;
}

template <class Single, class Batched>
int multiply(Single single, Batched batched, cl_command_queue queue, const program::Gemm& gemm,
             const Bindings& bindings, cl_event* event) {
  const auto value = [&](const ir::Size& size) { return static_cast<std::size_t>(size.evaluate(bindings.symbols)); };
  const auto order = [](const program::Gemm::Matrix& matrix) {
    return matrix.transposed ? CLBlastTransposeYes : CLBlastTransposeNo;
  };
  const auto first = [&](const program::Gemm::Matrix& matrix) {
    return value(matrix.first + bindings.offsets.at(matrix.tensor));
  };
  const std::vector<std::size_t> extents = mapped(gemm.extents, value);
  const auto [batches, m, n, k] = std::tuple(extents.at(0), extents.at(1), extents.at(2), extents.at(3));
  cl_mem a = bindings.buffers.at(gemm.a.tensor);
  cl_mem b = bindings.buffers.at(gemm.b.tensor);
  // CLBlast scales the old result by 0, which would keep a NaN.
  const cl_uint zero = 0;
  check(clEnqueueFillBuffer(queue, bindings.scratch, &zero, sizeof zero, 0, batches * m * n * size_of(gemm.type), 0,
                            nullptr, nullptr),
        "clearing a product");
  if (batches == 1) {
    return single(CLBlastLayoutRowMajor, order(gemm.a), order(gemm.b), m, n, k, 1, a, first(gemm.a),
                  value(gemm.a.pitch), b, first(gemm.b), value(gemm.b.pitch), 0, bindings.scratch, 0, n, &queue, event);
  }
  return batched(CLBlastLayoutRowMajor, order(gemm.a), order(gemm.b), m, n, k, 1, a, first(gemm.a), value(gemm.a.pitch),
                 value(gemm.a.batch_stride), b, first(gemm.b), value(gemm.b.pitch), value(gemm.b.batch_stride), 0,
                 bindings.scratch, 0, n, m * n, batches, &queue, event);
}

}  // namespace

bool has_clblast() { return library().is_loaded(); }

void enqueue_gemm(const Queue& queue, const program::Gemm& gemm, const Bindings& bindings, cl_event* event) {
  const std::lock_guard lock(parameters_mutex());
  const Overrides wanted = overrides_of(gemm.parameters);
  const Overrides before = current(queue.device(), gemm.type, wanted);
  set(queue.device(), gemm.type, wanted);
  const int status =
      gemm.type == DType::F64
          ? multiply(CLBLAST(CLBlastDgemm), CLBLAST(CLBlastDgemmStridedBatched), queue.get(), gemm, bindings, event)
          : multiply(CLBLAST(CLBlastSgemm), CLBLAST(CLBlastSgemmStridedBatched), queue.get(), gemm, bindings, event);
  set(queue.device(), gemm.type, before);
  check_clblast(status);
}

void compile_gemm(const Queue& queue, program::Gemm gemm) {
  gemm.extents = {gemm.extents.at(0) == 1 ? 1 : 2, 1, 1, 1};
  gemm.a = gemm.b = {.pitch = 1};
  const Memory factor = queue.upload(std::string(16, 0));
  const Memory product = queue.allocate(16);
  enqueue_gemm(queue, gemm, {{}, {factor.get()}, {0}, {}, product.get()}, nullptr);
  queue.finish();
}

void override_gemm_parameters(const Device& device, DType type, const std::string& parameters) {
  const std::lock_guard lock(parameters_mutex());
  set(device, type, overrides_of(parameters));
}

}  // namespace fusion_cache::opencl
