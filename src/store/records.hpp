// What a cache holds. Each record knows its table, its address and its newest format, and `rank` says which of two with
// the same address a merge keeps: the lesser. Released files hold these fields and addresses: see docs/cache-format.md
// before changing any.

#pragma once

#include <tuple>

#include "base/archive.hpp"
#include "opencl/machine_code.hpp"
#include "plan/variant.hpp"
#include "store/provenance.hpp"

namespace fusion_cache::store {

struct Address {
  Hash owner;
  Hash key = {};
  auto operator<=>(const Address&) const = default;
};

/// A fusion or a hand-written kernel, as `definition::Definition` encodes it. One ID may have several names.
struct DefinitionRecord {
  static constexpr std::string_view kTable = "definitions";
  static constexpr int kFormat = 2;
  Hash id;
  std::string name;
  std::string body;
  bool is_warmed = true;  ///< false while only launches have given it its name

  [[nodiscard]] Address address() const { return {id, Hash::of(name)}; }
  [[nodiscard]] bool rank() const { return !is_warmed; }
  static void fields(auto& self, auto& archive) {
    archive(self.id, self.name, self.body);
    if (archive.has_format(2)) archive(self.is_warmed);
  }
};

/// Sizes that someone warmed or launched. With the definition, they are enough to rebuild all the rest.
struct Request {
  static constexpr std::string_view kTable = "requests";
  static constexpr int kFormat = 6;
  Hash fusion;
  plan::Variant variant;
  std::vector<std::int64_t> sizes;
  bool was_missed = true;  ///< false once a file that was warmed, or a remote, has named it

  [[nodiscard]] Address address() const { return {fusion, hash_of(variant)}; }
  [[nodiscard]] bool rank() const { return was_missed; }
  static void fields(auto& self, auto& archive) {
    archive(self.fusion, self.variant, self.sizes);
    if (archive.has_format(6)) archive(self.was_missed);
  }
};

/// One kernel of a plan. Its schedule speaks of the fusion's tensors, scalars and symbols.
struct PlanStep {
  Hash kernel;
  Hash tuning;  ///< the key under which the kernel is, or would be, tuned
  std::string config;
  Hash source;
  program::Schedule schedule;

  static void fields(auto& self, auto& archive) {
    archive(self.kernel, self.tuning, self.config, self.source, self.schedule);
  }
};

/// A kernel that takes the place of the steps from `first` up to `end`, at the sizes in its ranges.
struct Substitute {
  std::uint32_t first = 0;
  std::uint32_t end = 0;
  std::vector<plan::Range> ranges;
  PlanStep step;

  static void fields(auto& self, auto& archive) { archive(self.first, self.end, self.ranges, self.step); }
};

/// All that a launch needs besides machine code. Its symbols are the fusion's dimensions, followed in a strided variant
/// by the strides of its inputs and outputs.
struct Plan {
  static constexpr std::string_view kTable = "plans";
  static constexpr int kFormat = 7;
  Hash fusion;
  plan::Variant variant;
  std::string device;
  Hash generator;  ///< of the rule for buckets, and of what the generator knew about the device
  std::vector<PlanStep> steps = {};
  std::vector<std::optional<PlanStep>> rivals = {};  ///< for each step, a call of CLBlast that is faster
  std::vector<ir::Size> temporaries = {};
  std::vector<std::vector<std::uint32_t>> in_place = {};
  double time_ns = 0;  ///< 0 unless every step is tuned
  std::uint32_t generator_version = 1;
  Judge judge = {};
  /// For each output, further inputs whose very view it may be, if the input is copied first. Empty where there are
  /// none.
  std::vector<std::vector<std::uint32_t>> in_place_by_copy = {};
  /// The first steps read only a model's weights, and fill the first temporaries, which no other step writes. So they
  /// need to run only once for the same weights. `time_ns` leaves them out.
  std::uint32_t prepared_steps = 0;
  /// The next steps each copy an input to the start of one of these outputs. A launch leaves out those that it finds
  /// there already, and so does `time_ns`.
  std::vector<std::uint32_t> appended = {};
  /// Kernels for narrower ranges of one step. The first that holds a launch's sizes is taken, or else the step's own.
  std::vector<Substitute> choices = {};
  /// Persistent kernels, which each do several steps. The plan also works without them.
  std::vector<Substitute> runs = {};

  /// The steps and their choices, all of which a launch needs.
  [[nodiscard]] std::vector<const PlanStep*> needed_steps() const;
  /// Those, and the runs.
  [[nodiscard]] std::vector<const PlanStep*> all_steps() const;
  /// Those, and CLBlast's forms of them: all that have records of their own.
  [[nodiscard]] std::vector<const PlanStep*> steps_and_rivals() const;
  [[nodiscard]] Address address() const { return {fusion, hash_of(variant, device, generator)}; }
  [[nodiscard]] auto rank() const {
    return std::tuple(judge.kind != Judge::Kind::Callback, time_ns == 0, -std::int64_t{generator_version}, time_ns);
  }
  static void fields(auto& self, auto& archive) {
    archive(self.fusion, self.variant, self.device, self.generator, self.steps, self.rivals, self.temporaries,
            self.in_place, self.time_ns);
    if (archive.has_format(2)) archive(self.generator_version, self.judge);
    if (archive.has_format(3)) archive(self.in_place_by_copy);
    if (archive.has_format(4)) archive(self.prepared_steps);
    if (archive.has_format(5)) archive(self.appended, self.choices, self.runs);
  }
};

/// What a plan is for. It is read without the rest, which takes long for a model, and is never written.
struct PlanHead {
  static constexpr std::string_view kTable = Plan::kTable;
  static constexpr int kFormat = Plan::kFormat;
  Plan key;

  [[nodiscard]] Address address() const { return key.address(); }
  static void fields(PlanHead& self, Reader& archive) {
    archive(self.key.fusion, self.key.variant, self.key.device, self.key.generator);
    archive.skip_to_end();
  }
};

/// The outcome of a search.
struct Tuning {
  static constexpr std::string_view kTable = "tunings";
  static constexpr int kFormat = 5;
  Hash kernel;
  plan::Variant variant;
  std::string device;
  std::uint32_t space_version = 0;

  std::string name = {};
  std::vector<std::int64_t> sizes = {};
  Provenance verified = {};
  std::string config = {};
  Hash source = {};
  double time_ns = 0;
  double noise = 0;  ///< the spread of its samples, relative to the time
  double default_ns = 0;
  std::string rival_config = {};  ///< CLBlast's best
  DType rival_type = DType::F32;
  double rival_ns = 0;
  double bytes = 0;           ///< of its inputs and outputs
  double bandwidth = 0;       ///< of a copy on the device, in bytes a nanosecond
  double budget_seconds = 0;  ///< its share of the search's budget
  bool is_exhaustive = false;
  std::vector<std::string> families = {};  ///< that the search had, as `codegen::family_versions` lists them
  double wider_ns = 0;  ///< what the winner for a wider range takes at these sizes, where that was measured

  [[nodiscard]] Address address() const { return {kernel, hash_of(kernel, variant, device, space_version)}; }
  [[nodiscard]] std::pair<bool, double> rank() const { return {verified.judge.kind != Judge::Kind::Callback, time_ns}; }
  static void fields(auto& self, auto& archive) {
    archive(self.kernel, self.variant, self.device, self.space_version, self.name, self.sizes, self.verified.driver,
            self.config, self.source, self.time_ns, self.noise, self.default_ns, self.rival_config, self.rival_type,
            self.rival_ns, self.bytes, self.bandwidth, self.budget_seconds, self.is_exhaustive);
    if (archive.has_format(2)) Provenance::later_fields(self.verified, archive);
    if (archive.has_format(3)) archive(self.families);
    if (archive.has_format(5)) archive(self.wider_ns);
  }
};

/// The numbers are stored and never change.
enum class Outcome : std::uint8_t {
  Right = 1,
  BuildFailed = 2,
  LaunchFailed = 3,
  Wrong = 4,
  Crashed = 5,
  TimedOut = 6
};
std::string_view name_of(Outcome outcome);

struct Trial {
  static constexpr std::string_view kTable = "trials";
  static constexpr int kFormat = 2;
  Hash tuning;
  std::string config;
  std::uint32_t order = 0;
  Outcome outcome = Outcome::Right;
  std::string detail = {};
  std::vector<double> samples_ns = {};
  double compile_ms = 0;
  std::int64_t ended_ms = 0;  ///< since 1970
  Provenance provenance = {};
  double deadline_seconds = 0;           ///< as the user gave it; 0 where it was automatic
  std::vector<std::int64_t> sizes = {};  ///< at which it was timed

  [[nodiscard]] bool is_right() const { return outcome == Outcome::Right; }
  [[nodiscard]] double time_ns() const;
  /// Whether it failed, and would be expected to fail again here, under this deadline.
  [[nodiscard]] bool still_fails(const Provenance& here, double deadline) const;
  [[nodiscard]] Address address() const { return {tuning, Hash::of(config)}; }
  /// A failure anywhere outweighs a success elsewhere.
  [[nodiscard]] double rank() const { return is_right() ? time_ns() : -1; }
  static void fields(auto& self, auto& archive) {
    archive(self.tuning, self.config, self.order, self.outcome, self.detail, self.samples_ns, self.compile_ms,
            self.ended_ms, self.provenance.driver);
    if (!archive.has_format(2)) return;
    Provenance::later_fields(self.provenance, archive);
    archive(self.deadline_seconds, self.sizes);
  }
};

struct SourceRecord {
  static constexpr std::string_view kTable = "sources";
  static constexpr int kFormat = 1;
  program::Source source;

  [[nodiscard]] Address address() const { return {hash_of(source)}; }
  [[nodiscard]] static double rank() { return 0; }
  static void fields(auto& self, auto& archive) { archive(self.source); }
};

/// What the driver said to one `clGet...Info` query about a program that it had built from source.
struct QueryAnswer {
  std::uint32_t query = 0;  ///< such as `CL_KERNEL_ATTRIBUTES`
  std::string kernel = {};
  std::uint32_t argument = 0;
  std::int32_t status = 0;
  std::string bytes = {};

  static void fields(auto& self, auto& archive) {
    archive(self.query, self.kernel, self.argument, self.status, self.bytes);
  }
};

struct BinaryRecord {
  static constexpr std::string_view kTable = "binaries";
  static constexpr int kFormat = 7;
  Hash source;
  opencl::Binary binary;
  // For a program's own source.
  std::string build_log = {};
  std::string kernel_names = {};    ///< as the driver lists them
  std::vector<Hash> launches = {};  ///< those that it holds code for, where the driver compiles at launch
  // From the layer.
  std::vector<QueryAnswer> answers = {};
  std::optional<std::string> given_options = {};  ///< of the build that gave the answers; nothing for a null pointer

  /// From a release whose keys said less about the device and its variables.
  bool has_former_key = false;

  /// For one that was found under `Compatibility::accepted_by`.
  [[nodiscard]] bool serves(const opencl::Device& device) const {
    return has_former_key || binary.needs.architecture == device.architecture;
  }
  static Address address_of(const Hash& source, const opencl::Compatibility& needs) { return {source, hash_of(needs)}; }
  [[nodiscard]] Address address() const { return address_of(source, binary.needs); }
  [[nodiscard]] auto rank() const { return std::pair(-std::ssize(launches), answers.empty()); }
  static void fields(auto& self, auto& archive) {
    archive(self.source, self.binary, self.build_log, self.kernel_names, self.launches);
    if constexpr (requires { self.has_former_key = true; }) self.has_former_key = !archive.has_format(7);
    if (archive.has_format(7)) archive(self.answers, self.given_options, self.has_former_key);
  }
};

/// Whether a record that decodes also makes sense. It is asked of those that come from elsewhere.
bool is_sound(const DefinitionRecord& record);
bool is_sound(const Plan& plan);
bool is_sound(const Tuning& tuning);
bool is_sound(const Trial& trial);
bool is_sound(const BinaryRecord& record);
bool is_sound(const Request& request);
inline bool is_sound(const SourceRecord& /*record*/) { return true; }

/// Calls `visit` with an empty record of each kind.
template <class Visit>
void for_each_kind(const Visit& visit) {
  visit(DefinitionRecord{});
  visit(Request{});
  visit(Plan{});
  visit(Tuning{});
  visit(Trial{});
  visit(SourceRecord{});
  visit(BinaryRecord{});
}

}  // namespace fusion_cache::store
