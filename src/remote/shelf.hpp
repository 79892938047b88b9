#pragma once

#include "remote/http.hpp"

namespace fusion_cache::remote {

/// An object is not what the key's owner put under its name.
class BadSignature : public Error {
 public:
  explicit BadSignature(const std::string& message) : Error(ErrorKind::Storage, message) {}
};

/// The objects of one key on a server. Their names start with its fingerprint, so keys never share an object.
class Shelf {
 public:
  /// The server must outlive it. Without the secret key, it can only be read.
  Shelf(Server& server, std::string public_key, std::string secret_key = "");

  /// Nothing where it is missing. Throws `BadSignature` unless this name and these bytes were signed together.
  std::optional<std::string> get(const std::string& name, std::size_t most_bytes);
  bool has(const std::string& name) { return server_->has(prefix_ + name); }
  void put(const std::string& name, std::string_view bytes);
  [[nodiscard]] std::string shown(const std::string& name) const { return server_->shown() + "/" + prefix_ + name; }

 private:
  [[nodiscard]] std::string heading(const std::string& name) const;

  Server* server_;
  std::string public_key_;
  std::string secret_key_;
  std::string prefix_;
};

}  // namespace fusion_cache::remote
