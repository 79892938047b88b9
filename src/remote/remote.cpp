#include "remote/remote.hpp"

#include <utility>

#include "base/text.hpp"
#include "remote/keys.hpp"

namespace fusion_cache::remote {
namespace {

constexpr long kShortPatienceSeconds = 2;
constexpr double kIndexSeconds = 60;
constexpr double kRestSeconds = 300;

}  // namespace

Settings Settings::of(const std::optional<std::string>& url, const std::vector<std::string>& trust) {
  Settings settings{url.value_or(environment(kRemoteVariable)),
                    trust.empty() ? split(environment(kTrustVariable), ':') : trust};
  std::erase(settings.trust, "");
  // The program may change its working folder before its first miss.
  for (std::string& given : settings.trust) {
    if (std::error_code ignored; std::filesystem::exists(given, ignored))
      given = std::filesystem::absolute(given, ignored);
  }
  return settings;
}

void Remote::read_indexes() {
  shelves_.clear();
  if (settings_.trust.empty())
    refuse("no key is trusted; name a public key with --trust, CacheOptions::trust or {}", kTrustVariable);
  const std::vector<std::string> keys = read_public_keys(settings_.trust);
  if (!server_)
    server_ = connect(settings_.url, warn_ ? kShortPatienceSeconds : kLongPatienceSeconds, closing_.get_token());
  std::optional<std::string> refusal;
  for (const std::string& key : keys) {
    Shelf shelf(*server_, key);
    try {
      if (std::optional<Index> index = read_index(shelf)) shelves_.push_back({shelf, std::move(*index)});
    } catch (const Forbidden& error) {
      // That is also what S3 says of a key that has not pushed yet.
      refusal = error.what();
    }
  }
  if (shelves_.empty())
    fail(ErrorKind::Storage, "{}", refusal.value_or(server_->shown() + " has nothing that a trusted key has signed"));
  since_listed_ = {};
}

std::optional<std::string> Remote::fetch_or_throw(const std::function<bool(const Subject&)>& is_wanted,
                                                  const Take& take) {
  if (shelves_.empty() || since_listed_.seconds() > kIndexSeconds) read_indexes();
  std::optional<std::string> lost;
  for (auto& [shelf, index] : shelves_) {
    for (const Index::Entry& entry : index.entries) {
      if (!is_wanted(entry.subject) || given_.contains(entry.bundle)) continue;
      if (const std::unique_ptr<store::Store> bundle = download(shelf, entry)) {
        take(*bundle);
      } else {
        lost = shelf.shown(entry.name());
      }
      given_.insert(entry.bundle);
    }
  }
  return lost;
}

void Remote::fetch(const std::function<bool(const Subject&)>& is_wanted, const Take& take) {
  if (!is_set()) return;
  const std::lock_guard lock(mutex_);
  if (closing_.stop_requested() || (since_failure_ && since_failure_->seconds() < kRestSeconds)) return;
  try {
    const std::optional<std::string> lost = fetch_or_throw(is_wanted, take);
    since_failure_.reset();
    if (!lost || std::exchange(has_warned_of_loss_, true)) return;
    const std::string message = *lost + " is listed, but missing; push its fusion again";
    if (!warn_) throw Error(ErrorKind::Storage, message);
    warn_(message);
  } catch (const Error& error) {
    if (!warn_) throw;
    if (!since_failure_ && !closing_.stop_requested())
      warn_(fmt::format("the remote cache is not used for now: {}", error.what()));
    since_failure_.emplace();
  }
}

}  // namespace fusion_cache::remote
