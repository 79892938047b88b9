#pragma once

#include "remote/remote.hpp"
#include "store/catalog.hpp"

namespace fusion_cache::runtime {

struct LoadedBinary {
  opencl::ProgramHandle program;
  store::BinaryRecord record;
};

/// A program from the most finished binary of the source that the driver takes. With `any_form`, PTX from another
/// driver will do, though a cubin could be made of it.
std::optional<LoadedBinary> load_binary(const opencl::Device& device, store::Catalog& catalog, const Hash& source,
                                        bool any_form,
                                        const std::function<opencl::ProgramHandle(const opencl::Binary&)>& make);

/// OpenCL C that a program builds and launches by itself, so that only its machine code is cached.
class PlainSource {
 public:
  /// Reads the files that it includes. The catalog must outlive it.
  PlainSource(const program::Source& source, const opencl::Context& context, store::Catalog& catalog);

  /// Why its text does not decide its code; empty where it does. Only then can it be loaded or stored.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  [[nodiscard]] const Hash& key() const { return key_; }
  [[nodiscard]] const opencl::Context& context() const { return context_; }

  /// The remote is asked where no cache has it.
  [[nodiscard]] std::optional<LoadedBinary> load(remote::Remote& remote) const;
  /// The name of the reason why `load` gave nothing.
  [[nodiscard]] std::string miss_reason() const;
  /// What a build from source would give for `CL_PROGRAM_BINARIES`; empty where that is not stored.
  [[nodiscard]] std::string driver_binary() const;

  /// Call this once the source has compiled. It finds an obstacle where the driver read a file that we did not.
  void look_for_unread_files();
  /// Stores a program that was built from the source. A failure is only a warning.
  void store(cl_program program) const;
  /// Stores it again, with the code that the driver has since compiled for these launches.
  void store_launches(std::vector<Hash> launches) const;

 private:
  [[nodiscard]] store::BinaryRecord record_of(cl_program program, std::vector<Hash> launches) const;
  /// False once an included file, or the working folder, has changed: the driver would then build something else.
  [[nodiscard]] bool is_current() const;
  void put(store::BinaryRecord record) const;
  void warn_on_failure(const std::function<void()>& work) const;

  program::Source original_;
  program::Source contained_;
  std::string obstacle_;
  Hash key_;
  opencl::Context context_;
  store::Catalog* catalog_;
};

}  // namespace fusion_cache::runtime
