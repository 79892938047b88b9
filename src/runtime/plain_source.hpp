#pragma once

#include "definition/includes.hpp"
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

/// The place in the caches for the machine code of a program's own build, on one device.
class BinarySlot {
 public:
  /// `options` are those with which its binary is loaded. Only an executable is finished into a cubin. The catalog
  /// must outlive it.
  BinarySlot(const Hash& key, std::string options, bool is_executable, const opencl::Context& context,
             store::Catalog& catalog);

  [[nodiscard]] const Hash& key() const { return key_; }
  [[nodiscard]] const std::string& options() const { return options_; }
  [[nodiscard]] const opencl::Context& context() const { return context_; }

  /// The remote is asked where no cache has it. Without one, nothing is written. Only an executable gets a program.
  [[nodiscard]] std::optional<LoadedBinary> load(remote::Remote* remote) const;
  /// The name of the reason why `load` gave nothing.
  [[nodiscard]] std::string miss_reason() const;
  /// What a build from source would give for `CL_PROGRAM_BINARIES`; empty where that is not stored.
  [[nodiscard]] std::string driver_binary() const;
  /// Stores what `make` gives, and the source unless that is null. A failure is only a warning.
  void store(const std::function<store::BinaryRecord()>& make, const program::Source* source) const;

 private:
  Hash key_;
  std::string options_;
  bool is_executable_;
  opencl::Context context_;
  store::Catalog* catalog_;
};

/// A program's own source with the text of its included files, which is what its key is made of.
struct KeyedSource {
  explicit KeyedSource(const program::Source& source, const std::vector<definition::EmbeddedHeader>& headers = {});

  /// Call this once the source has compiled. It finds an obstacle where the driver read a file that we did not.
  /// `compile` throws where its source does not compile.
  void look_for_unread_files(const std::function<void(const program::Source&)>& compile);

  program::Source contained;
  std::string obstacle;  ///< why its text does not decide its code; empty where it does
};

/// OpenCL C that a program builds through the library and launches by itself, so that only its machine code is cached.
class PlainSource {
 public:
  /// Reads the files that it includes. The catalog must outlive it.
  PlainSource(const program::Source& source, const opencl::Context& context, store::Catalog& catalog);

  /// Only without an obstacle can it be loaded or stored.
  [[nodiscard]] const std::string& obstacle() const { return keyed_.obstacle; }
  [[nodiscard]] const Hash& key() const { return slot_.key(); }

  [[nodiscard]] std::optional<LoadedBinary> load(remote::Remote& remote) const { return slot_.load(&remote); }
  [[nodiscard]] std::string miss_reason() const { return slot_.miss_reason(); }

  void look_for_unread_files();
  /// Stores a program that was built from the source. A failure is only a warning.
  void store(cl_program program) const;

 private:
  /// False once an included file, or the working folder, has changed: the driver would then build something else.
  [[nodiscard]] bool is_current() const;

  program::Source original_;
  KeyedSource keyed_;
  BinarySlot slot_;
};

}  // namespace fusion_cache::runtime
