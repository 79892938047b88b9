#pragma once

#include "layer/build.hpp"

namespace fusion_cache::layer {

/// What serves a program or a kernel of the application's.
struct Served {
  /// The last one; null where that failed or was left to the driver.
  std::shared_ptr<Build> build = {};
  /// On a hit the application's handle stays unbuilt, and this program from the stored binary stands behind it. A link
  /// gives the application that program itself, and has none.
  cl_program stand_in = nullptr;

  [[nodiscard]] bool is_hit() const { return build && build->is_served(); }
};

/// The application's programs from source or from a link, and their kernels, for any thread. It builds outside its
/// lock.
class Programs {
 public:
  /// Never destroyed, since programs are released from static destructors.
  static Programs& all();

  void add(cl_program program, std::string text);
  void retain(cl_program program);
  void release(cl_program program);

  struct Verdict {
    std::optional<cl_int> status = {};  ///< nothing where the driver has to do the build
    /// Stores what the driver then makes. It is told whether that succeeded.
    std::function<void(bool)> on_end = {};
  };
  /// Serves a build or a compile from the cache, if it can. It fills in the text.
  Verdict build(cl_program program, Recipe recipe);
  /// Serves a link, or calls `link_inputs` and stores the result. Null devices stand for those of the inputs.
  cl_program link(Recipe recipe, std::vector<cl_program> inputs,
                  const std::function<cl_program(const cl_program*)>& link_inputs, cl_int& status);
  /// Puts a twin from source in place of each input that was served from the cache.
  void compile_served(std::vector<cl_program>& inputs);
  Served served(cl_program program);

  struct Kernel {
    cl_program program = nullptr;  ///< null for a kernel that is not from source
    std::string name = {};
    std::shared_ptr<Build> build = {};
    /// A stand-in's kernel keeps the application's program alive, as that program's own would.
    opencl::ProgramHandle kept = {};
    std::size_t references = 1;
  };
  void add(cl_kernel kernel, cl_program program);
  void retain(cl_kernel kernel);
  void release(cl_kernel kernel);
  Kernel find(cl_kernel kernel);
  /// Whether any program's driver compiles at launch.
  [[nodiscard]] bool watches_launches() const { return watches_launches_; }

 private:
  struct Program {
    std::optional<std::string> text;  ///< nothing for a linked one
    std::shared_ptr<Build> build = {};
    opencl::ProgramHandle stand_in = {};
    Devices built_for = {};
    std::size_t references = 1;  ///< the application's, and one for each kernel
    std::size_t kernels = 0;
  };

  store::Catalog& catalog();
  Build::Lookup look_up(Build& build);
  /// Counts a miss, and stores it if `built` is not null. False where it was not stored.
  static bool keep(Build& build, const std::string& reason, cl_program built);

  std::mutex mutex_;
  std::map<cl_program, Program> programs_;
  std::map<cl_kernel, Kernel> kernels_;
  std::atomic<bool> watches_launches_ = false;

  std::once_flag catalog_once_;
  std::optional<store::Catalog> catalog_;
  remote::Remote remote_{remote::Settings::of({}, {}), store::print_warning};
};

}  // namespace fusion_cache::layer
