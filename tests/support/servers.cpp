#include "support/servers.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/text.hpp"

namespace fusion_cache::test {

RawServer::RawServer(std::string reply) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  socklen_t size = sizeof address;
  REQUIRE(bind(socket_, reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(listen(socket_, 16) == 0);
  REQUIRE(getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  port_ = ntohs(address.sin_port);
  if (reply.empty()) return;
  answering_ = std::jthread([this, reply = std::move(reply)] {
    for (int client = 0; (client = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0; close(client)) {
      std::array<char, 4096> request{};
      if (recv(client, request.data(), request.size(), 0) > 0) send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  });
}

RawServer::~RawServer() {
  shutdown(socket_, SHUT_RDWR);
  answering_ = {};
  close(socket_);
}

Nginx::Nginx(Workspace& here, const std::string& more, bool is_secure)
    : scheme_(is_secure ? "https" : "http"), port_(RawServer().port()) {
  if (is_secure) {
    REQUIRE(here.run(split("openssl req -x509 -newkey ed25519 -nodes -keyout server.key -out server.pem -days 1 "
                           "-subj /CN=test -addext subjectAltName=IP:127.0.0.1",
                           ' '))
                .status == 0);
  }
  const char* secure = " ssl; ssl_protocols TLSv1.3; ssl_certificate server.pem; ssl_certificate_key server.key";
  here.write("nginx.conf", replace_all(read_file(PROJECT_FOLDER "/examples/remote/nginx.conf", 10'000), ":8080;",
                                       fmt::format(":{}{};\n{}", port_, is_secure ? secure : "", more)));
  here.write("writers", fmt::format("ci:{{PLAIN}}{}\n", kPassword));
  process_ = here.start(
      {"nginx", "-p", here / "", "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; master_process off;"},
      {{"PATH", environment("PATH") + ":/usr/sbin"}});
  // It writes this once it listens.
  REQUIRE(eventually([&] { return std::filesystem::exists(here / "nginx.pid"); }));
}

Nginx::~Nginx() {
  kill(process_.id, SIGTERM);
  waitpid(process_.id, nullptr, 0);
}

std::string Nginx::url(std::string_view folder) const {
  return fmt::format("{}://127.0.0.1:{}/{}", scheme_, port_, folder);
}

std::string Nginx::writers_url() const { return replace_all(url(), "://", fmt::format("://ci:{}@", kPassword)); }

}  // namespace fusion_cache::test
