#pragma once

#include <string>
#include <vector>

#include "fusion_cache/types.hpp"
#include "ir/size.hpp"
#include "program/image.hpp"

namespace fusion_cache::program {

struct Argument {
  /// The numbers are stored and never change.
  enum class Kind : std::uint8_t {
    Tensor = 1,     ///< the buffer of tensor `index`
    Offset = 2,     ///< where in it the tensor starts, in elements, plus `size`
    Scalar = 3,     ///< run-time scalar `index`
    Size = 4,       ///< `size`
    Scratch = 5,    ///< memory that the program's launches share
    DryRun = 6,     ///< 1 to return at once
    Local = 7,      ///< `size` bytes of local memory
    Counters = 8,   ///< `size` bytes of the kernel's own, which are 0 before and after each launch
    Temporary = 9,  ///< buffer `index` of those that the program's launches pass on, with `size` bytes
    Value = 10,     ///< the launch's value `index`
    Sampler = 11,   ///< the launch's sampler `index`
  };
  Kind kind{};
  DType type = DType::I64;
  std::uint32_t index = 0;
  ir::Size size = {};

  bool operator==(const Argument&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.kind, self.type, self.index, self.size); }
};

/// A vector or a struct that is passed by value.
struct Value {
  /// A part that run-time scalar `scalar` sets.
  struct Slot {
    std::uint32_t scalar = 0;
    DType type{};
    std::uint32_t offset = 0;
    static void fields(auto& self, auto& archive) { archive(self.scalar, self.type, self.offset); }
  };
  std::string bytes;
  std::vector<Slot> slots = {};

  static void fields(auto& self, auto& archive) { archive(self.bytes, self.slots); }
};

/// One enqueue. Sizes are in terms of the kernel's dimensions, followed by the strides of its tensors.
struct Launch {
  std::string entry;
  std::vector<Argument> arguments;
  std::vector<ir::Size> global;
  std::vector<ir::Size> local;  ///< empty to let the driver choose
  // Only hand-written kernels have these.
  std::vector<ir::Size> offset = {};
  std::vector<Value> values = {};
  std::vector<Sampler> samplers = {};

  static void fields(auto& self, auto& archive) {
    archive(self.entry, self.arguments, self.global, self.local);
    if (archive.has_format(7)) archive(self.offset, self.values, self.samplers);
  }
};

/// A call of CLBlast that multiplies two row-major tensors into the scratch memory.
struct Gemm {
  struct Matrix {
    std::uint32_t tensor = 0;
    bool transposed = false;
    ir::Size first = {};
    ir::Size pitch = {};
    ir::Size batch_stride = {};
    static void fields(auto& self, auto& archive) {
      archive(self.tensor, self.transposed, self.first, self.pitch, self.batch_stride);
    }
  };
  DType type{};
  Matrix a = {};
  Matrix b = {};
  std::vector<ir::Size> extents = {};  ///< batches, rows, columns, depth
  std::string parameters = {};         ///< of its Xgemm kernel, as a configuration's text

  static void fields(auto& self, auto& archive) { archive(self.type, self.a, self.b, self.extents, self.parameters); }
};

/// How to run a compiled program.
struct Schedule {
  std::vector<Launch> launches;
  ir::Size scratch_bytes = {};
  std::optional<Gemm> gemm = {};  ///< before the launches

  static void fields(auto& self, auto& archive) { archive(self.launches, self.scratch_bytes, self.gemm); }
};

/// NVIDIA's OpenCL compiles for `sm_90`, which lacks some of Hopper's instructions. They pass through it as comments
/// that start with this mark, which is then taken out of the PTX. Such a source has the option among its own.
inline constexpr std::string_view kSm90aMark = "//sm_90a ";
inline constexpr std::string_view kSm90aOption = " -DFUSION_CACHE_SM90A";

struct Source {
  std::string text;
  std::string options;

  static void fields(auto& self, auto& archive) { archive(self.text, self.options); }
};

struct Program {
  Source source;
  Schedule schedule;

  static void fields(auto& self, auto& archive) { archive(self.source, self.schedule); }
};

}  // namespace fusion_cache::program
