#include "remote/shelf.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "remote/crypto.hpp"

namespace fusion_cache::remote {

Shelf::Shelf(Server& server, std::string public_key, std::string secret_key)
    : server_(&server),
      public_key_(std::move(public_key)),
      secret_key_(std::move(secret_key)),
      prefix_(fmt::format("v1-{}-", hex_of(public_key_).substr(0, 16))) {}

std::string Shelf::heading(const std::string& name) const { return fmt::format("fusion-cache {}{}\n", prefix_, name); }

std::optional<std::string> Shelf::get(const std::string& name, std::size_t most_bytes) {
  std::optional<std::string> object = server_->get(prefix_ + name, kSignatureBytes + most_bytes);
  if (!object) return std::nullopt;
  const std::string signature = object->substr(0, kSignatureBytes);
  if (!is_signature_of(signature, public_key_, heading(name), object->erase(0, kSignatureBytes)))
    throw BadSignature(shown(name) + " fails its signature check");
  return object;
}

void Shelf::put(const std::string& name, std::string_view bytes) {
  server_->put(prefix_ + name, signature_of(secret_key_, heading(name), bytes).append(bytes));
}

}  // namespace fusion_cache::remote
