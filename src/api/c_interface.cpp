#include "api/c_interface.hpp"

#include <bit>

#include "base/text.hpp"
#include "ir/number.hpp"

using namespace fusion_cache;
using detail::guarded;
using detail::items;
using detail::required;

namespace {

/// Fixed in size, so that reporting a failure cannot fail.
thread_local std::array<char, 8192> last_message{};

fc_status failed(fc_status status, std::string_view message) {
  last_message[message.copy(last_message.data(), last_message.size() - 1)] = 0;
  return status;
}

fc_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::BadInput: return FC_BAD_INPUT;
    case ErrorKind::Device: return FC_DEVICE_ERROR;
    case ErrorKind::Storage: return FC_STORAGE_ERROR;
    case ErrorKind::Miss: return FC_MISS;
    case ErrorKind::Tuning: return FC_TUNING_ERROR;
  }
  return FC_INTERNAL_ERROR;
}

CacheOptions converted(const fc_options& given) {
  if (given.size < offsetof(fc_options, tune_seconds) + sizeof given.tune_seconds)
    refuse("the options' size must be sizeof(fc_options)");
  const std::array policies{OnMiss::Compile, OnMiss::Tune, OnMiss::Fail, OnMiss::TuneInBackground};
  // C may store any number in an enum, which C++ must not read as one.
  const auto policy = std::bit_cast<std::underlying_type_t<fc_on_miss>>(given.on_miss);
  if (policy >= policies.size()) refuse("on_miss must be one of FC_ON_MISS_*");
  CacheOptions options{.on_miss = policies.at(policy), .device = given.device != nullptr ? given.device : ""};
  if (given.path != nullptr) options.path = given.path;
  for (const char* path : items(given.shipped, given.shipped_count, "shipped"))
    options.shipped.emplace_back(required(path, "shipped"));
  if (given.embedded != nullptr) options.embedded.emplace_back(given.embedded, given.embedded_size);
  if (given.log != nullptr)
    options.log = [log = given.log, data = given.log_data](std::string_view warning) {
      log(std::string(warning).c_str(), data);
    };
  if (given.max_bytes != 0) options.max_bytes = std::max<std::int64_t>(given.max_bytes, 0);
  if (given.tune_seconds > 0) options.tune_budget = std::chrono::duration<double>(given.tune_seconds);
  if (given.size < offsetof(fc_options, trust_count) + sizeof given.trust_count) return options;
  if (given.remote != nullptr) options.remote = given.remote;
  for (const char* key : items(given.trust, given.trust_count, "trust"))
    options.trust.emplace_back(required(key, "trust"));
  return options;
}

std::vector<Fusion> fusions_of(const fc_fusion* const* fusions, std::size_t count) {
  return mapped(items(fusions, count, "fusions"),
                [](const fc_fusion* one) { return required(one, "fusions")->fusion; });
}

Scalar scalar_of(const fc_scalar& given, DType type) {
  if (ir::is_float(type)) return given.real;
  if (type == DType::Bool) return given.integer != 0;
  return type == DType::U64 ? Scalar(given.natural) : Scalar(given.integer);
}

/// Null or 0 on failure.
template <class Get>
auto property(const fc_cache* cache, const Get& get) {
  decltype(get(cache->cache)) value{};
  guarded([&] { value = get(required(cache, "cache")->cache); });
  return value;
}

}  // namespace

fc_status detail::status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return failed(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return failed(FC_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return failed(FC_INTERNAL_ERROR, error.what());
  } catch (...) {
    return failed(FC_INTERNAL_ERROR, "an unknown exception");
  }
}

const char* fc_last_message() { return last_message.data(); }

fc_status fc_open(cl_command_queue queue, const fc_options* options, fc_cache** cache) {
  return guarded([&] {
    fc_cache*& result = *required(cache, "cache");
    const CacheOptions chosen = options != nullptr ? converted(*options) : CacheOptions{};
    result = new fc_cache{queue != nullptr ? Cache(queue, chosen) : Cache(chosen)};
  });
}

void fc_close(fc_cache* cache) { delete cache; }
cl_command_queue fc_queue(const fc_cache* cache) { return property(cache, std::mem_fn(&Cache::queue)); }
cl_context fc_context(const fc_cache* cache) { return property(cache, std::mem_fn(&Cache::context)); }

fc_status fc_get_stats(const fc_cache* cache, fc_stats* stats) {
  return guarded([&] {
    if (required(stats, "stats")->size < offsetof(fc_stats, misses) + sizeof stats->misses)
      refuse("the stats' size must be sizeof(fc_stats)");
    const Stats now = required(cache, "cache")->cache.stats();
    *stats = {stats->size, now.compiles, now.loads, now.trials, now.launches, 0};
    for (const auto& [reason, count] : now.misses) stats->misses += count;
  });
}

fc_status fc_preload(fc_cache* cache, const fc_fusion* const* fusions, size_t count) {
  return guarded([&] {
    Cache& opened = required(cache, "cache")->cache;
    const std::vector<Fusion> chosen = fusions_of(fusions, count);
    fusions == nullptr ? opened.preload() : opened.preload(chosen);
  });
}

fc_status fc_preload_in_background(fc_cache* cache, const fc_fusion* const* fusions, size_t count) {
  return guarded([&] {
    Cache& opened = required(cache, "cache")->cache;
    const std::vector<Fusion> chosen = fusions_of(fusions, count);
    fusions == nullptr ? opened.preload_in_background() : opened.preload_in_background(chosen);
  });
}

fc_status fc_parse(const char* text, const char* name, fc_fusion** fusion) {
  return guarded([&] {
    fc_fusion*& result = *required(fusion, "fusion");
    const std::vector<Fusion> all = parse_fusions(required(text, "text"));
    const auto names = mapped(all, std::mem_fn(&Fusion::name));
    if (name == nullptr && all.size() != 1) refuse("the text defines {}; name one", counted(all.size(), "fusion"));
    if (name != nullptr && !contains(names, name))
      refuse("the text has no fusion '{}'{}", name, suggestion(name, names));
    result = new fc_fusion{name != nullptr ? all[position_of(names, name)] : all.back()};
  });
}

fc_status fc_find(const fc_cache* cache, const char* name_or_id, fc_fusion** fusion) {
  return guarded([&] {
    fc_fusion*& result = *required(fusion, "fusion");
    result = new fc_fusion{required(cache, "cache")->cache.find(required(name_or_id, "name_or_id"))};
  });
}

const char* fc_fusion_id(const fc_fusion* fusion) { return fusion != nullptr ? fusion->id.c_str() : ""; }
void fc_fusion_free(fc_fusion* fusion) { delete fusion; }

fc_status fc_launch(fc_cache* cache, const fc_fusion* fusion, const fc_tensor* inputs, size_t input_count,
                    const fc_tensor* outputs, size_t output_count, const fc_scalar* scalars, size_t scalar_count,
                    const cl_event* wait_for, size_t wait_count, cl_event* done) {
  return guarded([&] {
    const std::vector<Fusion::Port>& declared = required(fusion, "fusion")->scalars;
    LaunchOptions options = detail::ordered_by(wait_for, wait_count, done);
    for (const fc_scalar& scalar : items(scalars, scalar_count, "scalars")) {
      const std::size_t position = options.scalars.size();
      options.scalars.push_back(scalar_of(scalar, position < declared.size() ? declared[position].type : DType::I64));
    }
    required(cache, "cache")
        ->cache.launch(fusion->fusion, detail::views_of(inputs, input_count, "inputs"),
                       detail::views_of(outputs, output_count, "outputs"), options);
  });
}

fc_status fc_build(fc_cache* cache, const char* source, const char* options, cl_program* program) {
  return guarded([&] {
    cl_program& result = *required(program, "program");
    result = required(cache, "cache")->cache.build(required(source, "source"), options != nullptr ? options : "");
  });
}
