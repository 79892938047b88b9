#include "runtime/plain_source.hpp"

#include "definition/includes.hpp"
#include "opencl/cubin.hpp"
#include "runtime/fetch.hpp"
#include "runtime/miss.hpp"

namespace fusion_cache::runtime {

using opencl::Format;

std::optional<LoadedBinary> load_binary(const opencl::Device& device, store::Catalog& catalog, const Hash& source,
                                        bool any_form,
                                        const std::function<opencl::ProgramHandle(const opencl::Binary&)>& make) {
  for (const opencl::Compatibility& needs : opencl::Compatibility::accepted_by(device)) {
    for (store::BinaryRecord& record :
         catalog.find_all<store::BinaryRecord>(store::BinaryRecord::address_of(source, needs))) {
      if (needs.format == Format::Ptx && record.binary.made_by != device.driver && !any_form) continue;
      try {
        opencl::ProgramHandle program = make(record.binary);
        return LoadedBinary{std::move(program), std::move(record)};
      } catch (const Error& error) {
        catalog.warn(fmt::format("the driver refuses a stored {} binary: {}", needs.format_name(), error.what()));
      }
    }
  }
  return std::nullopt;
}

PlainSource::PlainSource(const program::Source& source, const opencl::Context& context, store::Catalog& catalog)
    : original_(source),
      context_(context.device(), opencl::ContextHandle::share(context.context())),
      catalog_(&catalog) {
  if (source.options.find("-cl-kernel-arg-info") != std::string::npos) {
    obstacle_ = "asks for argument names";
    return;
  }
  try {
    const std::optional<program::Source> contained = definition::self_contained(source, ".", true);
    obstacle_ = contained ? "" : "uses the date or an unclear include";
    contained_ = contained.value_or(program::Source{});
    key_ = hash_of(contained_);
  } catch (const Error&) {
    obstacle_ = "includes too much, or what cannot be read";
  }
}

std::optional<LoadedBinary> PlainSource::load(remote::Remote& remote) const {
  const auto look = [&] {
    return load_binary(context_.device(), *catalog_, key_, true, [&](const opencl::Binary& binary) {
      return opencl::build_from_binary(context_, binary, contained_.options);
    });
  };
  std::optional<LoadedBinary> loaded = look();
  if (!loaded && catalog_->refresh()) loaded = look();
  if (!loaded && remote.is_set()) {
    // Even if it gives nothing, another thread may just have taken the bundle.
    fetch(remote, *catalog_, context_.device(), std::set{key_});
    loaded = look();
  }
  if (loaded && loaded->record.binary.needs.format == Format::Ptx &&
      loaded->record.binary.made_by != context_.device().driver) {
    loaded->record.binary.made_by = context_.device().driver;
    warn_on_failure([&] { put(loaded->record); });
  }
  return loaded;
}

std::string PlainSource::miss_reason() const {
  return explain_missing_binary(*catalog_, context_.device(), key_).value_or(Miss{"binary refused", ""}).reason;
}

std::string PlainSource::driver_binary() const {
  const auto record = catalog_->find<store::BinaryRecord>(
      store::BinaryRecord::address_of(key_, opencl::Compatibility::of(context_.device()).back()));
  return record ? record->binary.bytes : "";
}

void PlainSource::look_for_unread_files() {
  const std::optional<program::Source> probe = definition::with_unread_includes_refused(contained_);
  try {
    if (probe) opencl::build_from_source(context_, *probe);
  } catch (const Error&) {
    obstacle_ = "includes a file that only the driver finds";
  }
}

bool PlainSource::is_current() const {
  return obstacle_.empty() && PlainSource(original_, context_, *catalog_).key_ == key_;
}

void PlainSource::warn_on_failure(const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error& error) {
    catalog_->warn(fmt::format("a program is not stored in its most finished form: {}", error.what()));
  }
}

void PlainSource::put(store::BinaryRecord record) const {
  catalog_->write([&](store::Store& store) {
    store.put(store::SourceRecord{contained_});
    store.put(record);
  });
  if (record.binary.needs.format != Format::Ptx ||
      !opencl::cubin_is_equivalent(record.binary.bytes, contained_.options))
    return;
  record.binary = opencl::finish_ptx(context_.device(), record.binary, contained_.options);
  opencl::build_from_binary(context_, record.binary, contained_.options);
  catalog_->write([&](store::Store& store) { store.put(record); });
}

store::BinaryRecord PlainSource::record_of(cl_program program, std::vector<Hash> launches) const {
  return {key_, opencl::driver_binary(context_, program), opencl::build_log(context_, program),
          opencl::info<std::string>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_KERNEL_NAMES}),
          std::move(launches)};
}

void PlainSource::store(cl_program program) const {
  warn_on_failure([&] {
    if (is_current()) put(record_of(program, {}));
  });
}

void PlainSource::store_launches(std::vector<Hash> launches) const {
  warn_on_failure([&] {
    if (!is_current()) return;
    // A program's binary never changes once it is asked for. A new one finds the launches in the driver's own cache.
    const opencl::ProgramHandle twin = opencl::build_from_source(context_, original_, "");
    if (is_current()) put(record_of(twin.get(), std::move(launches)));
  });
}

}  // namespace fusion_cache::runtime
