#pragma once

#include <set>

#include "runtime/plain_source.hpp"

namespace fusion_cache::layer {

/// Appends a line to the journal, where there is one.
void note(std::string_view event, std::string_view reason = "");

/// A program that the application made from source. Its handle is the driver's own; on a hit it stays unbuilt, and a
/// program made from the stored binary stands behind it.
struct Program {
  std::string text;
  std::size_t references = 1;  ///< the application's, and one for each kernel
  std::size_t kernels = 0;

  /// What its last build found; null where that failed or was left to the driver.
  struct Build {
    runtime::PlainSource source;
    std::string options;
    opencl::ProgramHandle stand_in = {};
    std::string log = {};
    std::string kernel_names = {};
    std::string binary = {};  ///< kept, since the stored one may grow between the questions of its size and its bytes
    std::set<Hash> stored_launches = {};
    std::map<Hash, opencl::Event> new_launches = {};
  };
  std::shared_ptr<Build> build = {};
};

/// The application's source programs and their kernels, for any thread. It calls the driver outside its lock.
class Programs {
 public:
  void add(cl_program program, std::string text);
  void retain(cl_program program);
  void release(cl_program program);

  /// Serves the build from the cache, or calls `compile` and stores the result.
  cl_int build(cl_program program, const std::string& options, const std::function<cl_int()>& compile);
  /// Null unless a stand-in serves the program.
  std::shared_ptr<const Program::Build> served(cl_program program);

  /// The kernel keeps its program alive, as it would without a stand-in.
  void add(cl_kernel kernel, cl_program program);
  void retain(cl_kernel kernel);
  /// Gives the program that the caller must release, after the kernel's last reference.
  cl_program release(cl_kernel kernel);
  /// Null for a kernel that is not from source.
  cl_program program_of(cl_kernel kernel);

  /// Where the driver compiles at launch: the launch's signature, unless code for it is stored or on its way.
  std::optional<Hash> new_launch(cl_kernel kernel, std::span<const std::size_t> offset,
                                 std::span<const std::size_t> global, std::span<const std::size_t> local);
  void await_launch(cl_kernel kernel, const Hash& signature, const opencl::Event& done);
  /// Stores the code of the new launches that have run. It is not left for the exit, when the driver may be gone.
  void store_launches();

 private:
  struct Kernel {
    cl_program program;
    Hash name;
    std::size_t references = 1;
  };

  store::Catalog& catalog();
  std::shared_ptr<Program::Build> build_of(cl_kernel kernel);

  std::mutex mutex_;
  std::map<cl_program, Program> programs_;
  std::map<cl_kernel, Kernel> kernels_;
  std::set<std::shared_ptr<Program::Build>> awaiting_;
  std::atomic<bool> watches_launches_ = false;
  std::atomic<bool> is_awaiting_ = false;

  std::once_flag catalog_once_;
  std::optional<store::Catalog> catalog_;
  remote::Remote remote_{remote::Settings::of({}, {}), store::print_warning};
  std::mutex storing_;  // so that a binary is never replaced by an earlier one
};

}  // namespace fusion_cache::layer
