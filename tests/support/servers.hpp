#pragma once

// Servers on the loopback address, which live as long as their objects.

#include <thread>

#include "support/workspace.hpp"

namespace fusion_cache::test {

/// Gives each request the same bytes, and hangs up. Without any, it never answers.
class RawServer {
 public:
  explicit RawServer(std::string reply = "");
  ~RawServer();
  RawServer(const RawServer&) = delete;
  RawServer& operator=(const RawServer&) = delete;

  [[nodiscard]] int port() const { return port_; }
  [[nodiscard]] std::string url() const { return fmt::format("http://127.0.0.1:{}/kernels", port_); }

 private:
  int socket_;
  int port_ = 0;
  std::jthread answering_;
};

/// With the configuration in examples/remote. Its objects are in the workspace's folder `kernels`.
class Nginx {
 public:
  static constexpr const char* kPassword = "open-sesame";

  /// `more` goes into its server block. With `is_secure`, it speaks HTTPS, and its certificate is `server.pem`.
  explicit Nginx(Workspace& here, const std::string& more = "", bool is_secure = false);
  ~Nginx();
  Nginx(const Nginx&) = delete;
  Nginx& operator=(const Nginx&) = delete;

  [[nodiscard]] std::string url(std::string_view folder = "kernels") const;
  /// With the credentials for a push.
  [[nodiscard]] std::string writers_url() const;

 private:
  std::string scheme_;
  int port_ = 0;
  Process process_{};
};

}  // namespace fusion_cache::test
