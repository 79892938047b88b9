// HTTP's PUT cannot compare and swap, so each version of an index is an object of its own, with one writer. That writer
// is chosen with plain reads and writes, by Lamport's splitter. Nothing is locked, so a push that dies holds up no one.

#include "remote/index.hpp"

#include <random>
#include <thread>

#include "base/archive.hpp"
#include "base/text.hpp"
#include "remote/crypto.hpp"

namespace fusion_cache::remote {
namespace {

constexpr int kMostAttempts = 60;
constexpr int kLongestBackOffMs = 4000;
/// A server that claims to have every object would be asked for ever.
constexpr std::uint64_t kMostUnannounced = 10'000;
constexpr std::size_t kTokenBytes = 16;

std::string claim_name(std::uint64_t version) { return fmt::format("claim-{}", version); }
std::string version_name(std::uint64_t version) { return fmt::format("index-{}", version); }

std::optional<std::string> get_if_signed(Shelf& shelf, const std::string& name, std::size_t most_bytes) {
  try {
    return shelf.get(name, most_bytes);
  } catch (const BadSignature&) {
    return std::nullopt;
  }
}

std::optional<Index> index_from(const std::optional<std::string>& bytes) {
  return bytes ? std::optional(decode<Index>(*bytes)) : std::nullopt;
}

std::optional<Index> index_called(Shelf& shelf, const std::string& name) {
  return index_from(get_if_signed(shelf, name, kLargestIndex));
}

std::uint64_t first_unclaimed(Shelf& shelf, const Index& known) {
  std::uint64_t version = known.version + 1;
  for (; shelf.has(claim_name(version)); ++version) {
    if (version > known.version + kMostUnannounced)
      fail(ErrorKind::Storage, "{}: the server seems to have every object", shelf.shown(claim_name(version)));
  }
  return version;
}

Index newest_before(Shelf& shelf, std::uint64_t end, Index known) {
  for (std::uint64_t version = end - 1; version > known.version; --version) {
    if (std::optional<Index> index = index_called(shelf, version_name(version))) return std::move(*index);
  }
  return known;
}

Index newest_since(Shelf& shelf, const Index& known) {
  return newest_before(shelf, first_unclaimed(shelf, known), known);
}

/// Of all who try for a version, at most one gets it.
bool claim(Shelf& shelf, std::uint64_t version) {
  const std::string token = random_bytes(kTokenBytes);
  shelf.put("turn", token);
  if (shelf.has(claim_name(version))) return false;
  shelf.put(claim_name(version), "");
  if (!shelf.has(claim_name(version)))
    fail(ErrorKind::Storage, "{} is missing just after it was written", shelf.shown(claim_name(version)));
  return get_if_signed(shelf, "turn", kTokenBytes) == token;
}

/// Whoever writes last also looks last, so a slow writer never leaves an older version in place.
void announce(Shelf& shelf, Index index) {
  for (std::uint64_t announced = 0; announced != index.version; index = newest_since(shelf, index)) {
    shelf.put("index", encode(index));
    announced = index.version;
  }
}

}  // namespace

std::optional<Index> read_index(Shelf& shelf) { return index_from(shelf.get("index", kLargestIndex)); }

Index newest_index(Shelf& shelf) { return newest_since(shelf, index_called(shelf, "index").value_or(Index{})); }

void update_index(Shelf& shelf, const std::function<void(Index&)>& change) {
  std::random_device random;
  for (int attempt = 0, back_off_ms = 20; attempt < kMostAttempts; ++attempt) {
    const Index known = index_called(shelf, "index").value_or(Index{});
    const std::uint64_t version = first_unclaimed(shelf, known);
    if (claim(shelf, version)) {
      Index index = newest_before(shelf, version, known);
      change(index);
      index.version = version;
      const std::string bytes = encode(index);
      if (bytes.size() > kLargestIndex) {
        fail(ErrorKind::Storage, "{} would pass its limit of {}; push to a new URL", shelf.shown("index"),
             format_bytes(kLargestIndex));
      }
      shelf.put(version_name(version), bytes);
      // The next writer claims before it reads. If it has not claimed yet, it will build on this version.
      if (!shelf.has(claim_name(version + 1))) return announce(shelf, std::move(index));
    }
    back_off_ms = std::min(2 * back_off_ms, kLongestBackOffMs);
    std::this_thread::sleep_for(std::chrono::milliseconds(std::uniform_int_distribution(0, back_off_ms)(random)));
  }
  fail(ErrorKind::Storage, "{} could not be updated in {} tries, since other pushes kept coming between",
       shelf.shown("index"), kMostAttempts);
}

}  // namespace fusion_cache::remote
