#include "tune/messages.hpp"

#include <sys/socket.h>

#include <cerrno>

namespace fusion_cache::tune {
namespace {

template <class Byte, class Transfer>
bool transfer_all(Byte* bytes, std::size_t count, const Transfer& transfer) {
  while (count > 0) {
    const ssize_t done = transfer(bytes, count);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    bytes += done;
    count -= static_cast<std::size_t>(done);
  }
  return true;
}

}  // namespace

bool send_message(int socket, const std::string& message) {
  const auto put = [&](const char* bytes, std::size_t count) { return send(socket, bytes, count, MSG_NOSIGNAL); };
  const std::uint64_t size = message.size();
  return transfer_all(reinterpret_cast<const char*>(&size), sizeof size, put) &&
         transfer_all(message.data(), message.size(), put);
}

std::optional<std::string> receive_message(int socket) {
  const auto get = [&](char* bytes, std::size_t count) { return recv(socket, bytes, count, 0); };
  std::uint64_t size = 0;
  // A kernel may have overwritten the worker's memory, so even a length is not trusted.
  if (!transfer_all(reinterpret_cast<char*>(&size), sizeof size, get) || size > UINT32_MAX) return std::nullopt;
  std::string message(size, 0);
  return transfer_all(message.data(), message.size(), get) ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace fusion_cache::tune
