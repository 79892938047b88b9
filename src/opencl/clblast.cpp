#include "opencl/clblast.hpp"

#include <clblast.h>
#include <clblast_c.h>

#include <mutex>
#include <numeric>
#include <utility>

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
  // The indirect batched kernel ignores offsets and batch strides wherever the sizes fit its tiles.
  const auto is_packed = [&](const program::Gemm::Matrix& matrix, std::size_t elements) {
    return first(matrix) == 0 && value(matrix.batch_stride) == elements;
  };
  if (batches > 1 && is_packed(gemm.a, m * k) && is_packed(gemm.b, k * n)) {
    return batched(CLBlastLayoutRowMajor, order(gemm.a), order(gemm.b), m, n, k, 1, a, 0, value(gemm.a.pitch), m * k, b,
                   0, value(gemm.b.pitch), k * n, 0, bindings.scratch, 0, n, m * n, batches, &queue, event);
  }
  int status = 0;
  for (std::size_t batch = 0; batch < batches && status == 0; ++batch) {
    status = single(CLBlastLayoutRowMajor, order(gemm.a), order(gemm.b), m, n, k, 1, a,
                    first(gemm.a) + batch * value(gemm.a.batch_stride), value(gemm.a.pitch), b,
                    first(gemm.b) + batch * value(gemm.b.batch_stride), value(gemm.b.pitch), 0, bindings.scratch,
                    batch * m * n, n, &queue, batch + 1 == batches ? event : nullptr);
  }
  return status;
}

/// `wanted`, with each side of its tile grown to a multiple of that in `own`, and the work for each thread kept. Sizes
/// that fit it then also fit `own`. Nothing where that does not suit the device.
std::optional<Parameters> with_tiles_covering(Parameters wanted, const Parameters& own, const Device& device,
                                              DType type) {
  const auto grow = [&](const char* tile, std::initializer_list<const char*> threads) {
    const std::size_t factor = std::lcm(wanted.at(tile), own.at(tile)) / wanted.at(tile);
    wanted.at(tile) *= factor;
    for (const char* name : threads) wanted.at(name) *= factor;
  };
  grow("MWG", {"MDIMA", "MDIMC"});
  grow("NWG", {"NDIMB", "NDIMC"});
  grow("KWG", {});
  const std::size_t local =
      (wanted.at("SA") * wanted.at("MWG") + wanted.at("SB") * wanted.at("NWG")) * wanted.at("KWG");
  const bool suits = own.at("GEMMK") == wanted.at("GEMMK") &&
                     wanted.at("KWG") % std::lcm(wanted.at("MDIMC"), wanted.at("NDIMC")) == 0 &&
                     std::cmp_less_equal(wanted.at("MDIMC") * wanted.at("NDIMC"), device.target.max_group) &&
                     std::cmp_less_equal(local * size_of(type), device.target.local_bytes);
  return suits ? std::optional(wanted) : std::nullopt;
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
  gemm.a = gemm.b = {.pitch = 1, .batch_stride = 1};
  const Memory factor = queue.upload(std::string(16, 0));
  const Memory product = queue.allocate(16);
  enqueue_gemm(queue, gemm, {{}, {factor.get()}, {0}, {}, product.get()}, nullptr);
  queue.finish();
}

void override_gemm_parameters(const Device& device, DType type, const std::string& parameters) {
  const std::lock_guard lock(parameters_mutex());
  Overrides wanted = overrides_of(parameters);
  if (wanted.empty()) return;
  // The process's batched calls must not reach the indirect kernel's fault at any size where they did not before. So
  // the size from which that kernel is used stays, and its tiles only grow.
  wanted.resize(1);
  if (const auto safe = with_tiles_covering(wanted[0].second, current(device, type, wanted)[0].second, device, type))
    set(device, type, {{wanted[0].first, *safe}});
}

}  // namespace fusion_cache::opencl
