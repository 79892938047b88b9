#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <map>
#include <optional>

#include "fusion_cache/fusion.hpp"

namespace fusion_cache {

/// A shape or a set of strides. It never allocates.
class Extents {
 public:
  Extents() = default;
  Extents(std::span<const std::int64_t> values) : rank_(values.size()) {
    if (rank_ > kMaxRank) throw Error(ErrorKind::BadInput, "a tensor can have at most 8 axes");
    std::copy(values.begin(), values.end(), values_.begin());
  }
  Extents(std::initializer_list<std::int64_t> values) : Extents(std::span(values.begin(), values.size())) {}
  Extents(const std::vector<std::int64_t>& values) : Extents(std::span(values)) {}

  [[nodiscard]] std::span<const std::int64_t> values() const { return {values_.data(), rank_}; }

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  std::size_t rank_ = 0;
};

/// A tensor in the caller's buffer, which belongs to the cache's context. Its element type is the one that the fusion
/// declares.
struct TensorView {
  cl_mem buffer = nullptr;
  Extents shape = {};
  std::int64_t offset = 0;  ///< in elements
  Extents strides = {};     ///< in elements, and of any sign; none means row-major
};

struct LaunchOptions {
  /// In the fusion's order. Those left out at the end take their defaults.
  std::vector<Scalar> scalars = {};
  std::vector<cl_event> wait_for = {};
  /// Receive the events of the last and of the first kernel. The caller releases them.
  cl_event* done = nullptr;
  cl_event* started = nullptr;
};

/// What a launch does when it finds no machine code. In each case, the request is recorded for a later `warm`.
enum class OnMiss {
  Compile,  ///< compiles the stored winner, or else the default configuration
  Tune,     ///< searches for `tune_budget`, on data of its own
  Fail,     ///< throws `ErrorKind::Miss`
  /// Compiles, and then searches for `tune_budget` while the program leaves the device idle. The winner takes over
  /// between two launches, and the last digits of a sum may then change.
  TuneInBackground,
};

struct CacheOptions {
  /// The writable cache, which is created when there is something to store. The default is `FUSION_CACHE_PATH`, else a
  /// file in the XDG cache folder. An empty path keeps everything in memory.
  std::optional<std::filesystem::path> path = {};
  /// Read-only caches. They hold executable code: open only those that you trust.
  std::vector<std::filesystem::path> shipped = {};
  /// The same in memory, from `export` to a `.cpp` file. The bytes must outlive the cache.
  std::vector<std::span<const unsigned char>> embedded = {};
  /// Past this size, the writable cache evicts what was used least recently. The default is `FUSION_CACHE_MAX_SIZE`,
  /// else 2 GB; 0 means no cap.
  std::optional<std::int64_t> max_bytes = {};
  OnMiss on_miss = OnMiss::Compile;
  std::chrono::duration<double> tune_budget = std::chrono::seconds(5);
  /// Calls CLBlast for the products that it won. Unless the program runs under the loader layer, CLBlast compiles
  /// for seconds at its first call, so this is off by default.
  bool use_clblast = false;
  /// For a cache that makes its own queue: an index or a part of a name. The default is `FUSION_CACHE_DEVICE`, else the
  /// first GPU, else the first device.
  std::string device = {};
  /// Gets warnings, on any thread, and must neither throw nor use the cache. The default prints them to standard error.
  std::function<void(std::string_view)> log = {};
  /// The http, https or s3 URL of a remote cache, which a miss asks before it compiles. The default is
  /// `FUSION_CACHE_REMOTE`; an empty one means none.
  std::optional<std::string> remote = {};
  /// The public keys whose signatures count there, as files or as their text. The default is `FUSION_CACHE_TRUST`.
  std::vector<std::string> trust = {};
};

struct Stats {
  std::size_t compiles = 0;  ///< builds from source
  std::size_t loads = 0;     ///< programs made from stored binaries
  std::size_t trials = 0;
  std::size_t launches = 0;                        ///< kernels enqueued
  std::map<std::string, std::size_t> misses = {};  ///< by reason; docs/library.md lists these keys
};

/// Launches fusions on one OpenCL queue, from stored machine code. Any thread may call any member. A cache file that is
/// missing, damaged or read-only costs a warning and a compile, never a failure or a wrong result. In a forked
/// child, every member but the destructor throws.
class FUSION_CACHE_API Cache {
 public:
  // The tag tells these from the constructors for programs that were compiled with fewer options.
  /// Makes its own context, and an in-order queue with profiling.
  [[gnu::abi_tag("v2")]] explicit Cache(const CacheOptions& options = {});
  /// Retains the caller's queue.
  [[gnu::abi_tag("v2")]] explicit Cache(cl_command_queue queue, const CacheOptions& options = {});
  ~Cache();
  Cache(Cache&& other) noexcept;
  Cache& operator=(Cache&& other) noexcept;

  // The cache keeps these two; retain them to use them longer.
  [[nodiscard]] cl_command_queue queue() const;
  [[nodiscard]] cl_context context() const;

  /// Makes all that is stored for this device ready to launch, or only the given fusions. Gives the number of variants.
  std::size_t preload();
  std::size_t preload(const std::vector<Fusion>& fusions);
  /// The same on another thread. A launch meanwhile loads what it needs by itself, and waits for nothing else.
  void preload_in_background();
  void preload_in_background(const std::vector<Fusion>& fusions);
  /// Waits until no preloading or tuning goes on in the background. False where some still does after `timeout`.
  bool wait_for_background(std::chrono::duration<double> timeout);
  /// The stored fusion with this name or whole ID. Shipped caches are asked first, from the last to the first. Unlike a
  /// launch it needs its file: where that is missing or damaged, it throws rather than risk an earlier version.
  [[nodiscard]] Fusion find(std::string_view name_or_id) const;

  /// Enqueues the fusion and returns; on a hit, it never waits. Named dimensions come from the shapes. An output may be
  /// the very same view as an input that is read only at the same index, or that an earlier step has finished with.
  /// Where steps are fused, that input is copied first. An output that is a concat of an input of a named length and
  /// more elements may start with that input's own memory, as a key cache does. Any other overlap with an output is
  /// refused.
  void launch(const Fusion& fusion, std::span<const TensorView> inputs, std::span<const TensorView> outputs,
              const LaunchOptions& options = {});
  void launch(const Fusion& fusion, std::initializer_list<TensorView> inputs, std::initializer_list<TensorView> outputs,
              const LaunchOptions& options = {}) {
    launch(fusion, std::span(inputs.begin(), inputs.size()), std::span(outputs.begin(), outputs.size()), options);
  }

  /// Tunes and stores the fusion for the bucket of these sizes, as `fusion-cache warm` does. A budget of 0 only
  /// compiles. Fails if the cache cannot be written.
  void warm(const Fusion& fusion, const std::map<std::string, std::int64_t>& dimensions,
            std::chrono::duration<double> budget);

  /// The same for many sizes. Each dimension's are written as for `--dim`: "128", "[1, 16]", "range(0, 2048)", or a
  /// formula of other dimensions such as "past + seq".
  void warm_sizes(const Fusion& fusion, const std::map<std::string, std::string>& dimensions,
                  std::chrono::duration<double> budget);

  /// Builds any OpenCL source through the cache, with no tuning. Included files are part of the key. The caller
  /// releases the program, which is shared and must not be built again. On PoCL it is stored when this cache closes,
  /// with the code for the launches made by then.
  cl_program build(const std::string& source, const std::string& options = "");

  /// Makes this process's own calls of CLBlast use the best stored parameters for this device. False where there are
  /// none.
  bool apply_clblast_parameters();

  [[nodiscard]] Stats stats() const;

 private:
  friend struct detail::Access;
  struct State;
  [[nodiscard]] State& state() const;

  std::shared_ptr<State> state_;
};

}  // namespace fusion_cache
