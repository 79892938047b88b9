#pragma once

#include "ir/signature.hpp"
#include "program/program.hpp"
#include "search/space.hpp"

namespace fusion_cache::definition {

/// How far an output may be from its expected values, as a T1 file says it and KTT means it.
struct Threshold {
  /// The numbers are stored and never change.
  enum class Method : std::uint8_t {
    EachDifference = 1,          ///< SideBySideComparison
    EachRelativeDifference = 2,  ///< SideBySideRelativeComparison
    SumOfDifferences = 3,        ///< AbsoluteDifference
  };

  std::uint32_t argument = 0;
  Method method = Method::EachDifference;
  double limit = 0;

  static void fields(auto& self, auto& archive) { archive(self.argument, self.method, self.limit); }
};

/// A field of a struct, or the lanes of a vector.
struct Member {
  std::string name;
  DType type{};
  std::uint32_t offset = 0;  ///< in bytes
  std::uint32_t count = 1;

  bool operator==(const Member&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.name, self.type, self.offset, self.count); }
};

/// A hand-written kernel, or a pipeline of them, with its tuning space, as plain values.
///
/// Its ID is the hash of its `fields`, and of its `Additions` where it has any. Files that have something of
/// `Remainder` had their IDs before that was read, so it is stored, but is no part of the ID.
struct OwnKernel {
  static constexpr std::size_t kMaxParameters = 64;
  static constexpr double kDefaultTolerance = 1e-4;

  struct Parameter {
    std::string name;
    std::vector<std::string> values;  ///< the preferred default first
    static void fields(auto& self, auto& archive) { archive(self.name, self.values); }
  };

  struct Argument {
    /// The numbers are stored and never change.
    enum class Role : std::uint8_t {
      Input = 1,
      Output = 2,
      InOut = 3,
      Scalar = 4,
      Size = 5,
      Local = 6,
      Temporary = 7,
      Value = 8,
      Sampler = 9
    };

    struct Details {
      std::optional<program::ImageFormat> image = {};
      program::Sampler sampler = {};
      std::vector<Member> members = {};  ///< of a value, or of the last axis of a buffer
      std::string generator = {};        ///< an expression for element `i`, in place of a sample
      std::string expected_generator = {};
      bool is_compared = true;

      bool operator==(const Details&) const = default;
      static void fields(auto& self, auto& archive) {
        archive(self.image, self.sampler, self.members, self.generator, self.expected_generator, self.is_compared);
      }
    };

    /// What a T1 file says about random values.
    struct Draw {
      std::optional<double> limit = {};  ///< they are from 0 to below this
      std::uint64_t seed = 0;

      bool operator==(const Draw&) const = default;
      static void fields(auto& self, auto& archive) { archive(self.limit, self.seed); }
    };

    Role role{};
    std::string name = {};
    DType type{};
    std::vector<std::string> sizes = {};  ///< a buffer's shape, or the one expression of a size or of local memory
    std::string sample = {};              ///< elements for the tuner to repeat; the default of a scalar or a value
    std::string expected = {};            ///< what an output must hold, repeated; it replaces any other reference
    Details details = {};
    Draw draw = {};

    /// Whether the caller passes it at launch, among the inputs or the outputs.
    [[nodiscard]] bool is_tensor() const { return role == Role::Input || is_written(); }
    [[nodiscard]] bool is_written() const { return role == Role::Output || role == Role::InOut; }
    [[nodiscard]] bool has_answer() const { return !expected.empty() || !details.expected_generator.empty(); }
    [[nodiscard]] bool is_random() const {
      return (role == Role::Input || role == Role::InOut) && sample.empty() && details.generator.empty();
    }
    static void fields(auto& self, auto& archive) {
      archive(self.role, self.name, self.type, self.sizes, self.sample, self.expected);
    }
  };

  struct Entry {
    std::string name;
    program::Source source;  ///< self-contained
    std::vector<std::string> global = {};
    std::vector<std::string> local = {};
    static void fields(auto& self, auto& archive) { archive(self.name, self.source, self.global, self.local); }
  };

  /// One launch of a pipeline.
  struct Stage {
    std::string name;
    std::vector<std::string> arguments;  ///< by their names
    std::vector<std::string> global;
    std::vector<std::string> local = {};
    std::vector<std::string> offset = {};
    static void fields(auto& self, auto& archive) {
      archive(self.name, self.arguments, self.global, self.local, self.offset);
    }
  };

  /// A `#define` whose value is an expression.
  struct Macro {
    std::string name;
    std::string expression;
    static void fields(auto& self, auto& archive) { archive(self.name, self.expression); }
  };

  template <class Kernel>
  struct Additions {
    Kernel& kernel;
    static void fields(auto& self, auto& archive) {
      archive(self.kernel.stages);
      for (auto& argument : self.kernel.arguments) archive(argument.details);
    }
  };

  template <class Kernel>
  struct Remainder {
    Kernel& kernel;
    static void fields(auto& self, auto& archive) {
      archive(self.kernel.exact_global, self.kernel.macros, self.kernel.has_data_callback);
      for (auto& argument : self.kernel.arguments) archive(argument.draw);
    }
  };

  /// Where there are stages, its name is the pipeline's, and it has no geometry.
  Entry entry;
  std::vector<Parameter> parameters = {};
  std::vector<std::string> constraints = {};
  std::vector<Argument> arguments = {};
  std::optional<Entry> reference = {};
  double tolerance = kDefaultTolerance;
  /// Stored beside the ID, like the remainder. With any, `tolerance` is not used.
  std::vector<Threshold> thresholds = {};

  std::vector<Stage> stages = {};

  /// The global size that a T1 file gives, where the entry's is rounded up to whole groups.
  std::vector<std::string> exact_global = {};
  std::vector<Macro> macros = {};
  bool has_data_callback = false;

  [[nodiscard]] bool has_additions() const;
  [[nodiscard]] bool has_draws() const;
  [[nodiscard]] bool has_remainder() const {
    return !exact_global.empty() || !macros.empty() || has_data_callback || has_draws();
  }
  /// The positions of the inputs, and then of the outputs.
  [[nodiscard]] std::vector<std::size_t> tensors() const;

  static void fields(auto& self, auto& archive) {
    archive(self.entry, self.parameters, self.constraints, self.arguments, self.reference, self.tolerance);
  }
};

/// A description with its expressions parsed. The front end makes these, so nothing below it needs a parser.
class KernelTemplate {
 public:
  explicit KernelTemplate(OwnKernel kernel) : description(std::move(kernel)) {}
  virtual ~KernelTemplate() = default;

  /// Also refuses a description that is incomplete or malformed.
  [[nodiscard]] virtual ir::Signature signature() const = 0;
  /// For each dimension, whether a constraint mentions it.
  [[nodiscard]] virtual std::vector<bool> constrained_dimensions() const = 0;
  /// The legal configurations at these sizes. The first is the default.
  [[nodiscard]] virtual search::Space space(std::span<const std::int64_t> sizes) const = 0;
  /// `which` is the description's `entry` or its reference.
  [[nodiscard]] virtual program::Program program(const OwnKernel::Entry& which, const std::string& config) const = 0;
  /// The first `count` elements that one of an argument's generators gives, at these sizes.
  [[nodiscard]] virtual std::string generate(const OwnKernel::Argument& argument, const std::string& generator,
                                             std::int64_t count, std::span<const std::int64_t> sizes) const = 0;

  const OwnKernel description;
};

}  // namespace fusion_cache::definition
