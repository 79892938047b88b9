#include "remote/bundle.hpp"

#include <set>

namespace fusion_cache::remote {
namespace {

using store::BinaryRecord;
using store::Store;

Subject subject_of(const store::Plan& plan) { return {plan.fusion, Hash::of(plan.device)}; }
Subject subject_of(const BinaryRecord& record) { return {record.source, Hash::of(record.binary.needs.architecture)}; }

/// A plan's kernels are stored without their names. An object that is compiled apart may have only answers.
bool is_of_plain_source(const BinaryRecord& record) { return !record.kernel_names.empty() || !record.answers.empty(); }

template <class Record>
void copy_all(Store& from, Store& to, const Hash& owner) {
  from.each<Record>(owner, [&](const Record& record) { to.put(record); });
}

}  // namespace

std::vector<Subject> subjects_of(Store& cache) {
  std::set<Subject> subjects;
  cache.each<store::PlanHead>({}, [&](const store::PlanHead& head) { subjects.insert(subject_of(head.key)); });
  cache.each<BinaryRecord>({}, [&](const BinaryRecord& record) {
    if (is_of_plain_source(record)) subjects.insert(subject_of(record));
  });
  return {subjects.begin(), subjects.end()};
}

std::unique_ptr<Store> bundle_of(Store& cache, const Subject& subject) {
  auto bundle = std::make_unique<Store>("", store::Access::Write);
  std::set<Hash> kernels;
  std::set<Hash> sources;
  for (const store::Plan& plan : cache.list<store::Plan>(subject.id)) {
    if (subject_of(plan) != subject) continue;
    bundle->put(plan);
    for (const store::PlanStep* step : plan.steps_and_rivals()) {
      kernels.insert(step->kernel);
      sources.insert(step->source);
    }
  }
  for (const Hash& source : sources) {
    copy_all<store::SourceRecord>(cache, *bundle, source);
    copy_all<BinaryRecord>(cache, *bundle, source);
  }
  for (const Hash& kernel : kernels) {
    for (const store::Tuning& tuning : cache.list<store::Tuning>(kernel)) {
      if (Hash::of(tuning.device) != subject.device) continue;
      bundle->put(tuning);
      copy_all<store::Trial>(cache, *bundle, tuning.address().key);
    }
  }
  copy_all<store::DefinitionRecord>(cache, *bundle, subject.id);
  for (store::Request& request : cache.list<store::Request>(subject.id)) {
    request.was_missed = false;
    bundle->put(request);
  }
  // A program brings its own source, which may be private.
  for (const BinaryRecord& record : cache.list<BinaryRecord>(subject.id)) {
    if (subject_of(record) == subject) bundle->put(record);
  }
  return bundle;
}

std::unique_ptr<Store> download(Shelf& shelf, const Index::Entry& entry) {
  const std::optional<std::string> bytes = shelf.get(entry.name(), std::min<std::size_t>(entry.bytes, kLargestBundle));
  if (!bytes) return nullptr;
  const std::optional<std::string> image = store::decompressed(*bytes);
  if (!image) fail(ErrorKind::Storage, "{} is not a bundle", shelf.shown(entry.name()));
  Store file(std::span(reinterpret_cast<const unsigned char*>(image->data()), image->size()));
  auto bundle = std::make_unique<Store>("", store::Access::Write);
  bundle->merge(file, true);
  return bundle;
}

}  // namespace fusion_cache::remote
