#pragma once

#include <set>
#include <span>

#include "layer/recipe.hpp"
#include "runtime/plain_source.hpp"

namespace fusion_cache::layer {

/// One build, compile or link of a program's, and its records in the cache: one for each device. Once it is loaded or
/// kept, any thread may use it.
class Build : public std::enable_shared_from_this<Build> {
 public:
  /// Reads the files that it includes. A link has the builds of its `inputs`.
  Build(Recipe recipe, std::vector<std::shared_ptr<Build>> inputs, store::Catalog& catalog);

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  /// Why it has no key; empty where it has one.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }

  [[nodiscard]] bool compiles_at_launch() const { return compiles_at_launch_; }

  struct Lookup {
    bool is_hit;
    std::string word;  ///< the binary's format, or the reason for the miss
    /// From the binaries. An object needs none.
    opencl::ProgramHandle program = {};
  };
  Lookup load(remote::Remote* remote);
  /// Stores what the driver made of the recipe, later if this is a callback. Gives an obstacle that shows only now.
  std::string keep(cl_program program);

  /// Call this before the program that was kept is built again.
  void disown();

  [[nodiscard]] bool is_served() const { return !records_.empty(); }
  /// Of a served build; null for a device that it is not for. A null device stands for the first.
  [[nodiscard]] const store::BinaryRecord* record(cl_device_id device = nullptr) const;
  /// A twin that the driver has made from source, for what the records cannot do. It is made at the first call.
  cl_program from_source();
  /// The same for a query that the records cannot answer. They are then replaced by ones that can.
  cl_program complete_twin();

  /// Where the driver compiles at launch: the launch's signature, unless code for it is stored or on its way.
  std::optional<Hash> new_launch(cl_command_queue queue, const std::string& kernel, std::span<const std::size_t> offset,
                                 std::span<const std::size_t> global, std::span<const std::size_t> local);
  /// Has its code stored once it has run.
  void await_launch(const Hash& signature, const opencl::Event& done);

 private:
  /// False once an included file, or the working folder, has changed: the driver would then build something else.
  [[nodiscard]] bool is_current() const;
  /// Once it has compiled: why the key does not cover all that the driver read; empty where it does.
  std::string late_obstacle();
  opencl::ProgramHandle make_twin();
  [[nodiscard]] opencl::ProgramHandle program_from_records() const;
  void store(cl_program program, const std::vector<Hash>& launches) const;
  void store_later();
  /// False while launches are still running.
  bool store_again();

  Recipe recipe_;
  std::vector<std::shared_ptr<Build>> inputs_;
  std::optional<runtime::KeyedSource> keyed_;
  std::string obstacle_;
  std::vector<runtime::BinarySlot> slots_;
  bool compiles_at_launch_ = false;
  /// Their binaries are kept, since a stored one may grow between the questions of its size and its bytes.
  std::vector<store::BinaryRecord> records_;

  std::mutex compiling_;
  std::optional<std::string> late_obstacle_;
  opencl::ProgramHandle twin_;

  std::mutex mutex_;
  std::atomic<bool> is_completed_ = false;
  bool is_unstored_ = false;
  std::set<Hash> stored_launches_;
  std::map<Hash, opencl::Event> new_launches_;
};

}  // namespace fusion_cache::layer
