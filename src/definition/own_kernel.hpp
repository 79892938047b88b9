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

/// A hand-written kernel with its tuning space, as plain values. Its encoding is its ID, so a later field may enter
/// that only where it differs from its default.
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
    enum class Role : std::uint8_t { Input = 1, Output = 2, InOut = 3, Scalar = 4, Size = 5, Local = 6 };
    Role role{};
    std::string name = {};
    DType type{};
    std::vector<std::string> sizes = {};  ///< a buffer's shape, or the one expression of a size or of local memory
    std::string sample = {};              ///< elements for the tuner to repeat; a scalar's default
    std::string expected = {};            ///< what an output must hold, repeated; it replaces any other reference

    [[nodiscard]] bool is_written() const { return role == Role::Output || role == Role::InOut; }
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

  Entry entry;
  std::vector<Parameter> parameters = {};
  std::vector<std::string> constraints = {};
  std::vector<Argument> arguments = {};
  std::optional<Entry> reference = {};
  double tolerance = kDefaultTolerance;
  /// Stored beside the fields, since T1 files that have them already had IDs. With any, `tolerance` is not used.
  std::vector<Threshold> thresholds = {};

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

  const OwnKernel description;
};

}  // namespace fusion_cache::definition
