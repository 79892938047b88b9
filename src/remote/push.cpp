#include "remote/push.hpp"

#include <utility>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "remote/bundle.hpp"

namespace fusion_cache::remote {
namespace {

using store::DefinitionRecord;

/// What a push does to the index for one subject.
struct Change {
  Index::Entry entry;
  std::vector<Index::Entry> replaced;
  /// Only a warm of its own file says what a fusion is called, and that it is the latest version of that name.
  bool names_it;

  void apply(std::vector<Index::Entry>& entries) const {
    const auto goes = [&](const Index::Entry& listed) { return listed == entry || contains(replaced, listed); };
    const auto place = std::ranges::find_if(entries, goes) - entries.begin();
    std::erase_if(entries, goes);
    entries.insert(names_it ? entries.end() : entries.begin() + place, entry);
  }
};

/// Null where the server has lost or damaged it.
std::unique_ptr<store::Store> download_if_sound(Shelf& shelf, const Index::Entry& entry, const store::Warn& warn) {
  try {
    if (std::unique_ptr<store::Store> bundle = download(shelf, entry)) return bundle;
    warn(shelf.shown(entry.name()) + " is missing, and is replaced");
  } catch (const BadSignature& error) {
    warn(fmt::format("{}, and is replaced", error.what()));
  }
  return nullptr;
}

Change upload(store::Store& cache, const Subject& subject, const Index& before, Shelf& shelf, const store::Warn& warn,
              Pushed& pushed) {
  const std::unique_ptr<store::Store> merged = bundle_of(cache, subject);
  Change change{{}, {}, std::ranges::any_of(merged->list<DefinitionRecord>(), &DefinitionRecord::is_warmed)};
  std::vector<Index::Entry> sound;
  bool has_own_names = true;
  for (const Index::Entry& entry : before.entries) {
    if (entry.subject != subject) continue;
    change.replaced.push_back(entry);
    const std::unique_ptr<store::Store> earlier = download_if_sound(shelf, entry, warn);
    if (!earlier) continue;
    sound.push_back(entry);
    if (change.names_it) {
      earlier->erase<DefinitionRecord>(subject.id);
    } else if (earlier->has<DefinitionRecord>(subject.id) && std::exchange(has_own_names, false)) {
      merged->erase<DefinitionRecord>(subject.id);
    }
    merged->merge(*earlier, true);
  }
  // That leaves out the code of the plans that lost.
  const std::string bytes = store::compressed(bundle_of(*merged, subject)->exported());
  if (bytes.size() > kLargestBundle) {
    fail(ErrorKind::Storage, "the bundle of {} takes {}, and the limit is {}", subject.id.hex(),
         format_bytes(static_cast<double>(bytes.size())), format_bytes(kLargestBundle));
  }
  change.entry = {subject, Hash::of(bytes), bytes.size()};
  ++pushed.bundles;
  if (contains(sound, change.entry)) return change;
  shelf.put(change.entry.name(), bytes);
  ++pushed.uploaded;
  pushed.bytes += bytes.size();
  return change;
}

}  // namespace

Pushed push(store::Store& cache, Shelf& shelf, const store::Warn& warn) {
  const Index before = newest_index(shelf);
  Pushed pushed;
  const auto changes = mapped(
      subjects_of(cache), [&](const Subject& subject) { return upload(cache, subject, before, shelf, warn, pushed); });
  update_index(shelf, [&](Index& index) {
    for (const Change& change : changes) change.apply(index.entries);
  });
  return pushed;
}

}  // namespace fusion_cache::remote
