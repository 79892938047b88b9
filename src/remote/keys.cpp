#include "remote/keys.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "remote/crypto.hpp"

namespace fusion_cache::remote {
namespace {

constexpr std::string_view kPublicTag = "fusion-cache-public-";
constexpr std::string_view kSecretTag = "fusion-cache-secret-";
constexpr std::size_t kLargestKeyFile = 1 << 20;

void write_new(const std::string& path, const std::string& line, mode_t mode) {
  const int file = open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  const bool is_written = file >= 0 && dprintf(file, "%s\n", line.c_str()) > std::ssize(line);
  if (!is_written || close(file) != 0)
    fail(ErrorKind::Storage, "cannot write {}: {}", path, std::generic_category().message(errno));
}

std::vector<std::string> read_keys(const std::string& given, std::string_view tag) {
  // Even half of a mistyped key must not be repeated as the name of a missing file.
  const bool may_be_key = std::ranges::count_if(given, [](unsigned char c) { return std::isxdigit(c) != 0; }) >=
                          static_cast<std::ptrdiff_t>(kKeyBytes);
  const bool is_file = !may_be_key || access(given.c_str(), F_OK) == 0;
  const std::string place = is_file ? given : "the given key, which names no file";
  const std::string text = is_file ? read_file(given, kLargestKeyFile) : given;
  std::vector<std::string> keys;
  for (std::size_t number = 1; const std::string& whole : split(replace_all(text, "\xEF\xBB\xBF", ""), '\n')) {
    const std::string where = is_file ? fmt::format("{}:{}", place, number++) : place;
    const std::string_view line = trimmed(std::string_view(whole).substr(0, whole.find('#')));
    if (line.empty()) continue;
    if (line.starts_with(tag == kPublicTag ? kSecretTag : kPublicTag)) {
      refuse("{}: this is a {}", where,
             tag == kPublicTag ? "secret key; trust the .pub file that keygen wrote beside it"
                               : "public key, which cannot sign; use the other file that keygen wrote");
    }
    const std::string key = bytes_from_hex(line.starts_with(tag) ? line.substr(tag.size()) : "").value_or("");
    if (key.size() != kKeyBytes) refuse("{}: a key is '{}' and {} hexadecimal digits", where, tag, 2 * kKeyBytes);
    intern(keys, key);
  }
  if (keys.empty()) refuse("{} holds no key", place);
  return keys;
}

}  // namespace

std::string public_line(const std::string& public_key) { return std::string(kPublicTag) + hex_of(public_key); }

std::string write_new_keys(const std::string& path) {
  for (const std::string& file : {path, path + ".pub"}) {
    if (access(file.c_str(), F_OK) == 0) refuse("{} exists, and a key is never overwritten", file);
  }
  const std::string secret = random_bytes(kKeyBytes);
  std::string line = public_line(public_key_of(secret));
  write_new(path, std::string(kSecretTag) + hex_of(secret), 0600);
  write_new(path + ".pub", line, 0644);
  return line;
}

std::string read_secret_key(const std::string& path_or_line) {
  const std::vector<std::string> keys = read_keys(path_or_line, kSecretTag);
  if (keys.size() > 1) refuse("a push is signed with one key, and there are {}", keys.size());
  return keys[0];
}

std::vector<std::string> read_public_keys(const std::vector<std::string>& paths_or_lines) {
  std::vector<std::string> keys;
  for (const std::string& given : paths_or_lines) {
    for (const std::string& key : read_keys(given, kPublicTag)) intern(keys, key);
  }
  return keys;
}

}  // namespace fusion_cache::remote
