#include "cache.hpp"

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "interrupts.hpp"
#include "launch.hpp"
#include "runtime/engine.hpp"

namespace fusion_cache::python {
namespace {

using Seconds = std::chrono::duration<double>;
using namespace nb::literals;

OnMiss policy_called(const std::string& name) {
  const std::vector<std::string> names{"compile", "tune", "fail", "background"};
  if (!contains(names, name)) refuse("on_miss must be one of {}, not '{}'", join(names), name);
  return static_cast<OnMiss>(position_of(names, name));
}

nb::str text_object(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

void show_progress(nb::handle callback, const std::optional<std::string>& line) {
  const nb::gil_scoped_acquire held;
  try {
    line ? callback(text_object(*line)) : callback(nb::none());
  } catch (nb::python_error& error) {
    error.discard_as_unraisable(callback);
  }
}

/// Runs slow work, and passes on its warnings even where it fails.
template <class Work>
void with_warnings(PyCache& cache, const Work& work) {
  try {
    interruptibly(work);
  } catch (const Error&) {
    cache.raise_warnings();
    throw;
  }
  cache.raise_warnings();
}

DeviceArray uploaded(nb::handle cache, nb::handle source) {
  const HostArray host(source);
  DeviceArray array = DeviceArray::empty(cache, host.type(), host.shape());
  const opencl::Queue& queue = array.owner().queue();
  interruptibly([&] { queue.write(array.storage->memory.get(), 0, host.bytes()); });
  return array;
}

nb::object downloaded(const DeviceArray& array) {
  array.owner().expect_usable();
  nb::object result = NumPy::get().empty(shape_object(array.shape.values()), dtype_object(array.type));
  const HostArray host(result, true);
  const opencl::Queue& queue = array.owner().queue();
  interruptibly([&] { queue.read(array.storage->memory.get(), 0, host.memory()); });
  return result;
}

bool wait_for_background(PyCache& self, double timeout) {
  constexpr double kSliceSeconds = 0.1;
  for (const Stopwatch clock; !interruptibly([&] {
         return self.cache().wait_for_background(Seconds(std::clamp(timeout - clock.seconds(), 0.0, kSliceSeconds)));
       });) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (clock.seconds() >= timeout) return false;
  }
  self.raise_warnings();
  return true;
}

void bind_array(nb::module_& module) {
  nb::class_<DeviceArray>(module, "Array",
                          "A row-major array on a cache's device. `Cache.array` and launches make them.")
      .def_ro("cache", &DeviceArray::cache)
      .def_prop_ro("shape", [](const DeviceArray& self) { return shape_object(self.shape.values()); })
      .def_prop_ro("ndim", [](const DeviceArray& self) { return self.shape.values().size(); })
      .def_prop_ro("dtype", [](const DeviceArray& self) { return dtype_object(self.type); })
      .def_prop_ro(
          "int_ptr",
          [](DeviceArray& self) {
            self.owner().pool().disown(*self.storage);
            return reinterpret_cast<std::uintptr_t>(self.storage->memory.get());
          },
          "Its `cl_mem`. Retain that to use it longer than the array.")
      .def("numpy", downloaded, "Waits for the device, and copies it to the host.")
      .def(
          "__array__",
          [](const DeviceArray& self, nb::handle dtype, nb::handle copy) {
            if (copy.is(Py_False)) refuse("an array on a device cannot be seen from NumPy without a copy");
            return NumPy::get().asarray(downloaded(self), dtype);
          },
          "dtype"_a.none() = nb::none(), "copy"_a.none() = nb::none())
      .def(
          "to_pyopencl",
          [](nb::handle self) { return nb::module_::import_("fusion_cache._pyopencl").attr("shared")(self); },
          "The same memory as a PyOpenCL array, on the cache's queue.")
      .def("__repr__", [](const DeviceArray& self) {
        return fmt::format("<fusion_cache.Array {}{} on {}>", name_of(self.type), ir::to_string(self.shape.values()),
                           self.owner().queue().device().name);
      });
}

}  // namespace

PyCache::PyCache(CacheOptions options, std::uintptr_t queue, const std::optional<nb::callable>& on_progress) {
  note_main_thread();
  options.log = [this](std::string_view warning) {
    const std::lock_guard lock(warnings_mutex_);
    warnings_.emplace_back(warning);
    has_warnings_ = true;
  };
  runtime::Watcher watcher{watch_for_interrupts};
  if (on_progress) {
    on_progress_ = *on_progress;
    const auto has_shown = std::make_shared<std::atomic<bool>>(false);
    watcher.on_progress = [this, has_shown](const tune::Progress& progress) {
      *has_shown = true;
      show_progress(on_progress_, progress.describe());
    };
    watcher.on_start = [this, has_shown] {
      return std::shared_ptr<void>(this, [this, has_shown, watching = watch_for_interrupts()](void*) {
        if (has_shown->exchange(false)) show_progress(on_progress_, std::nullopt);
      });
    };
  }
  const nb::gil_scoped_release released;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how PyOpenCL gives its objects.
  queue != 0 ? cache_.emplace(reinterpret_cast<cl_command_queue>(queue), options) : cache_.emplace(options);
  const std::shared_ptr<runtime::Engine> engine = detail::Access::engine(*cache_);
  engine->watch(std::move(watcher));
  queue_ = std::make_unique<opencl::Queue>(engine->queue());
  if (!queue_->is_in_order()) refuse("a cache needs a queue that runs its commands in order");
  pool_ = std::make_shared<stream::Pool>(*queue_);
}

PyCache::~PyCache() {
  // As in `~Cache`, a forked child must leave its parent's objects alone.
  try {
    expect_usable();
  } catch (const Error&) {
    [[maybe_unused]] const auto* leaked = new (std::nothrow) std::pair(std::move(queue_), std::move(pool_));
  }
  // A thread in the background may be waiting for the GIL, to call a reference.
  const nb::gil_scoped_release released;
  cache_.reset();
  for (const std::string& warning : warnings_) store::print_warning(warning);
}

void PyCache::raise_warnings() {
  if (!has_warnings_) return;
  std::vector<std::string> taken;
  {
    const std::lock_guard lock(warnings_mutex_);
    taken.swap(warnings_);
    has_warnings_ = false;
  }
  for (const std::string& warning : taken)
    nb::module_::import_("fusion_cache._errors").attr("warn")(text_object(warning));
}

std::int64_t bytes_in(DType type, const Extents& shape) {
  std::int64_t bytes = ir::bytes_of(type);
  for (const std::int64_t size : shape.values()) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
      refuse("an array cannot have the shape {}", ir::to_string(shape.values()));
  }
  return bytes;
}

DeviceArray DeviceArray::empty(nb::handle cache, DType type, const Extents& shape) {
  auto& owner = nb::cast<PyCache&>(cache);
  owner.expect_usable();
  return {nb::borrow(cache), owner.pool().take(bytes_in(type, shape)), type, shape};
}

void bind_cache(nb::module_& module) {
  bind_array(module);
  nb::class_<Stats>(module, "Stats")
      .def_ro("compiles", &Stats::compiles)
      .def_ro("loads", &Stats::loads)
      .def_ro("trials", &Stats::trials)
      .def_ro("launches", &Stats::launches)
      .def_ro("misses", &Stats::misses)
      .def("__repr__", [](const Stats& self) {
        return nb::str("Stats(compiles={}, loads={}, trials={}, launches={}, misses={})")
            .format(self.compiles, self.loads, self.trials, self.launches, self.misses);
      });

  using Path = std::filesystem::path;
  nb::class_<PyCache>(module, "Cache")
      .def(
          "__init__",
          [](PyCache* self, const std::optional<Path>& path, const std::vector<Path>& shipped,
             const std::string& on_miss, double tune_budget, std::optional<std::int64_t> max_bytes,
             const std::string& device, const std::optional<std::string>& remote, const std::vector<std::string>& trust,
             std::uintptr_t queue, const std::optional<nb::callable>& on_progress) {
            new (self) PyCache({.path = path,
                                .shipped = shipped,
                                .max_bytes = max_bytes,
                                .on_miss = policy_called(on_miss),
                                .tune_budget = Seconds(tune_budget),
                                .device = device,
                                .remote = remote,
                                .trust = trust},
                               queue, on_progress);
          },
          "path"_a.none(), "shipped"_a, "on_miss"_a, "tune_budget"_a, "max_bytes"_a.none(), "device"_a,
          "remote"_a.none(), "trust"_a, "queue"_a, "on_progress"_a.none())
      .def_prop_ro(
          "device", [](const PyCache& self) { return self.queue().device().name; }, "The device's name.")
      .def_prop_ro("_path", [](PyCache& self) { return Path(detail::Access::engine(self.cache())->catalog().path()); })
      .def_prop_ro("_queue", [](PyCache& self) { return reinterpret_cast<std::uintptr_t>(self.cache().queue()); })
      .def("stats", [](PyCache& self) { return self.cache().stats(); })
      .def("array", uploaded, "source"_a, "Copies a NumPy array to the device.")
      .def("_empty", [](nb::handle self, const std::vector<std::int64_t>& shape,
                        nb::handle dtype) { return DeviceArray::empty(self, type_from(dtype), shape); })
      .def(
          "finish", [](PyCache& self) { with_warnings(self, [&] { self.expect_usable(), self.queue().finish(); }); },
          "Waits until the device has done all that was launched.")
      .def(
          "preload",
          [](PyCache& self, const std::optional<std::vector<Fusion>>& fusions) {
            std::size_t count = 0;
            with_warnings(self, [&] { count = fusions ? self.cache().preload(*fusions) : self.cache().preload(); });
            return count;
          },
          "fusions"_a.none() = nb::none(), "Loads what is stored for this device, and gives the number of variants.")
      .def("wait_for_background", wait_for_background, "timeout"_a = HUGE_VAL,
           "Waits until no tuning goes on in the background. False if some still does after `timeout` seconds.")
      .def(
          "find",
          [](PyCache& self, const std::string& name) { return interruptibly([&] { return self.cache().find(name); }); },
          "name_or_id"_a, "The stored fusion with this name or ID.")
      .def("_warm",
           [](PyCache& self, const Fusion& fusion, const std::map<std::string, std::string>& sizes, double budget) {
             with_warnings(self, [&] { self.cache().warm_sizes(fusion, sizes, Seconds(budget)); });
           })
      .def("_run", run_fusion)
      .def("_launch", launch_fusion);
}

}  // namespace fusion_cache::python
