#include "runtime/programs.hpp"

#include "opencl/mesa.hpp"

namespace fusion_cache::runtime {

using opencl::ProgramHandle;

void Counters::add(std::size_t compiles, std::size_t trials) {
  const std::lock_guard lock(mutex_);
  stats_.compiles += compiles;
  stats_.trials += trials;
}

void Counters::add_load() {
  const std::lock_guard lock(mutex_);
  ++stats_.loads;
}

void Counters::add_miss(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  ++stats_.misses[reason];
}

Stats Counters::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

Programs::~Programs() {
  for (const auto& [source, program] : unstored_) source.store(program.get());
}

ProgramHandle Programs::find(const Hash& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_hash_.find(key);
  return found != by_hash_.end() ? found->second : ProgramHandle();
}

ProgramHandle Programs::put(const Hash& key, const ProgramHandle& program) {
  const std::lock_guard lock(mutex_);
  return by_hash_[key] = program;
}

ProgramHandle Programs::keep(const std::optional<LoadedBinary>& loaded) {
  if (!loaded) return {};
  counters_.add_load();
  if (loaded->record.binary.needs.format == opencl::Format::Ptx) counters_.add_miss("no cubin");
  return put(loaded->record.source, loaded->program);
}

ProgramHandle Programs::from_binary(const opencl::Binary& binary) {
  const Hash key = Hash::of(binary.bytes);
  const Lock loading(in_flight_, key);
  const ProgramHandle known = find(key);
  return known.get() != nullptr ? known : put(key, opencl::build_from_binary(context_, binary));
}

ProgramHandle Programs::load(const Hash& source) {
  const Lock loading(in_flight_, source);
  if (ProgramHandle known = find(source); known.get() != nullptr) return known;
  if (opencl::may_fill_shader_cache(context_.device())) {
    const store::Address address = store::BinaryRecord::address_of(source, opencl::shader_cache_key(context_.device()));
    for (const auto& record : catalog_.find_all<store::BinaryRecord>(address)) opencl::fill_shader_cache(record.binary);
  }
  return keep(load_binary(context_.device(), catalog_, source, !may_compile_,
                          [&](const opencl::Binary& binary) { return from_binary(binary); }));
}

void Programs::keep(const build::Built& built) {
  if (!built.binaries.empty()) put(hash_of(built.source), from_binary(built.binaries.back()));
  if (!built.is_stored) put(hash_of(built.source), build::compile(context_, built.source));
}

void Programs::discard(const Hash& source) {
  catalog_.write([&](store::Store& store) { store.erase<store::BinaryRecord>(source); });
  const std::lock_guard lock(mutex_);
  by_hash_.erase(source);
}

ProgramHandle Programs::build(const program::Source& source) {
  PlainSource plain(source, context_, catalog_);
  const bool has_key = plain.obstacle().empty();
  std::optional<Lock> building;
  if (has_key) {
    building.emplace(in_flight_, plain.key());
    ProgramHandle known = find(plain.key());
    if (known.get() == nullptr) known = keep(plain.load(remote_));
    if (known.get() != nullptr) return known;
  }
  const std::string reason = has_key ? plain.miss_reason() : "cannot be keyed";
  counters_.add_miss(reason);
  if (!may_compile_)
    fail(ErrorKind::Miss, "the source is not in the cache ({}{}{})", reason, has_key ? "" : ": it ", plain.obstacle());
  counters_.add(1);
  ProgramHandle program = opencl::build_from_source(context_, source);
  plain.look_for_unread_files();
  if (!plain.obstacle().empty()) return program;
  if (context_.device().target.needs_dry_run) {
    const std::lock_guard lock(mutex_);
    unstored_.emplace_back(plain, program);
  } else {
    plain.store(program.get());
  }
  return put(plain.key(), program);
}

}  // namespace fusion_cache::runtime
