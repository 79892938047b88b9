// Takes the place of crypto.cpp and http.cpp in a build without their libraries.

#include "base/fail.hpp"
#include "remote/crypto.hpp"
#include "remote/http.hpp"

namespace fusion_cache::remote {
namespace {

[[noreturn]] void lack() {
  fail(ErrorKind::Storage, "this build has no remote cache, which needs libcurl4-openssl-dev and libsodium-dev");
}

}  // namespace

std::string random_bytes(std::size_t /*count*/) { lack(); }
std::string sha256(std::string_view /*bytes*/) { lack(); }
std::string public_key_of(const std::string& /*secret_key*/) { lack(); }
std::string signature_of(const std::string& /*secret_key*/, std::string_view /*heading*/, std::string_view /*bytes*/) {
  lack();
}
bool is_signature_of(std::string_view /*signature*/, const std::string& /*public_key*/, std::string_view /*heading*/,
                     std::string_view /*bytes*/) {
  lack();
}
std::unique_ptr<Server> connect(const std::string& /*url*/, long /*patience_seconds*/,
                                const std::stop_token& /*stop*/) {
  lack();
}

}  // namespace fusion_cache::remote
