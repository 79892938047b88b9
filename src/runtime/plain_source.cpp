#include "runtime/plain_source.hpp"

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
      if (!record.serves(device)) continue;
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

BinarySlot::BinarySlot(const Hash& key, std::string options, bool is_executable, const opencl::Context& context,
                       store::Catalog& catalog)
    : key_(key),
      options_(std::move(options)),
      is_executable_(is_executable),
      context_(context.device(), opencl::ContextHandle::share(context.context())),
      catalog_(&catalog) {}

std::optional<LoadedBinary> BinarySlot::load(remote::Remote* remote) const {
  const auto look = [&] {
    return load_binary(context_.device(), *catalog_, key_, true, [&](const opencl::Binary& binary) {
      return is_executable_ ? opencl::build_from_binary(context_, binary, options_) : opencl::ProgramHandle();
    });
  };
  std::optional<LoadedBinary> loaded = look();
  if (!loaded && catalog_->refresh()) loaded = look();
  if (remote == nullptr) return loaded;
  if (!loaded && remote->is_set()) {
    // Even if it gives nothing, another thread may just have taken the bundle.
    fetch(*remote, *catalog_, context_.device(), std::set{key_});
    loaded = look();
  }
  if (loaded && loaded->record.binary.needs.format == Format::Ptx &&
      loaded->record.binary.made_by != context_.device().driver) {
    loaded->record.binary.made_by = context_.device().driver;
    store([&] { return loaded->record; }, nullptr);
  }
  return loaded;
}

std::string BinarySlot::miss_reason() const {
  return explain_missing_binary(*catalog_, context_.device(), key_).value_or(Miss{"binary refused", ""}).reason;
}

std::string BinarySlot::driver_binary() const {
  const auto record = catalog_->find<store::BinaryRecord>(
      store::BinaryRecord::address_of(key_, opencl::Compatibility::of(context_.device()).back()));
  return record ? record->binary.bytes : "";
}

void BinarySlot::store(const std::function<store::BinaryRecord()>& make, const program::Source* source) const try {
  store::BinaryRecord record = make();
  catalog_->write([&](store::Store& store) {
    if (source != nullptr) store.put(store::SourceRecord{*source});
    store.put(record);
  });
  if (!is_executable_ || record.binary.needs.format != Format::Ptx ||
      !opencl::cubin_is_equivalent(record.binary.bytes, options_))
    return;
  record.binary = opencl::finish_ptx(context_.device(), record.binary, options_);
  opencl::build_from_binary(context_, record.binary, options_);
  catalog_->write([&](store::Store& store) { store.put(record); });
} catch (const Error& error) {
  catalog_->warn(fmt::format("a program is not stored in its most finished form: {}", error.what()));
}

KeyedSource::KeyedSource(const program::Source& source, const std::vector<definition::EmbeddedHeader>& headers) {
  try {
    const std::optional<program::Source> found = definition::as_the_driver_reads(source, headers);
    obstacle = found ? "" : "uses the date or an unclear include";
    contained = found.value_or(program::Source{});
  } catch (const Error&) {
    obstacle = "includes too much, or what cannot be read";
  }
}

void KeyedSource::look_for_unread_files(const std::function<void(const program::Source&)>& compile) {
  const std::optional<program::Source> probe = definition::with_unread_includes_refused(contained);
  try {
    if (probe) compile(*probe);
  } catch (const Error&) {
    obstacle = "includes a file that only the driver finds";
  }
}

PlainSource::PlainSource(const program::Source& source, const opencl::Context& context, store::Catalog& catalog)
    : original_(source),
      keyed_(source),
      slot_(hash_of(keyed_.contained), keyed_.contained.options, true, context, catalog) {
  // The caller gets the program from the binary itself, which may have lost them.
  if (source.options.find("-cl-kernel-arg-info") != std::string::npos) keyed_.obstacle = "asks for argument names";
}

void PlainSource::look_for_unread_files() {
  keyed_.look_for_unread_files(
      [&](const program::Source& probe) { opencl::build_from_source(slot_.context(), probe); });
}

bool PlainSource::is_current() const {
  return obstacle().empty() && hash_of(KeyedSource(original_).contained) == key();
}

void PlainSource::store(cl_program program) const {
  const auto make = [&]() -> store::BinaryRecord {
    return {key(), opencl::driver_binary(slot_.context(), program), opencl::build_log(slot_.context(), program),
            opencl::info<std::string>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_KERNEL_NAMES})};
  };
  if (is_current()) slot_.store(make, &keyed_.contained);
}

}  // namespace fusion_cache::runtime
