#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "fusion_cache/error.hpp"

namespace fusion_cache::remote {

/// Status 403.
class Forbidden : public Error {
 public:
  explicit Forbidden(const std::string& message) : Error(ErrorKind::Storage, message) {}
};

/// A place for named objects, which is not trusted. Every failure is an `Error`. One thread at a time.
class Server {
 public:
  Server() = default;
  virtual ~Server() = default;
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  /// Its URL, without any credentials.
  [[nodiscard]] virtual std::string shown() const = 0;
  /// Nothing where it is missing. A reply that is much longer than `most_bytes` is broken off.
  virtual std::optional<std::string> get(const std::string& name, std::size_t most_bytes) = 0;
  virtual bool has(const std::string& name) = 0;
  virtual void put(const std::string& name, std::string_view bytes) = 0;
};

/// For an http, https or s3 URL. A request fails once it has been slow for `patience_seconds`, or within a second of
/// `stop`. This loads libcurl, and sends nothing yet.
std::unique_ptr<Server> connect(const std::string& url, long patience_seconds, const std::stop_token& stop = {});

}  // namespace fusion_cache::remote
