#include "remote/crypto.hpp"

#include <sodium.h>

#include <array>

#include "base/fail.hpp"

namespace fusion_cache::remote {
namespace {

static_assert(kKeyBytes == crypto_sign_SEEDBYTES);
static_assert(kKeyBytes == crypto_sign_PUBLICKEYBYTES);
static_assert(kSignatureBytes == crypto_sign_BYTES);

const unsigned char* raw(std::string_view bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }
unsigned char* room_in(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

void start_sodium() {
  if (sodium_init() < 0) fail(ErrorKind::Storage, "libsodium does not start");
}

struct KeyPair {
  explicit KeyPair(const std::string& seed) {
    start_sodium();
    crypto_sign_seed_keypair(room_in(public_key), expanded.data(), raw(seed));
  }

  std::string public_key = std::string(kKeyBytes, 0);
  std::array<unsigned char, crypto_sign_SECRETKEYBYTES> expanded{};
};

crypto_sign_state hashed(std::string_view heading, std::string_view bytes) {
  start_sodium();
  crypto_sign_state state;
  crypto_sign_init(&state);
  for (const std::string_view part : {heading, bytes}) crypto_sign_update(&state, raw(part), part.size());
  return state;
}

}  // namespace

std::string random_bytes(std::size_t count) {
  start_sodium();
  std::string bytes(count, 0);
  randombytes_buf(bytes.data(), count);
  return bytes;
}

std::string sha256(std::string_view bytes) {
  start_sodium();
  std::string digest(crypto_hash_sha256_BYTES, 0);
  crypto_hash_sha256(room_in(digest), raw(bytes), bytes.size());
  return digest;
}

std::string public_key_of(const std::string& secret_key) { return KeyPair(secret_key).public_key; }

std::string signature_of(const std::string& secret_key, std::string_view heading, std::string_view bytes) {
  crypto_sign_state state = hashed(heading, bytes);
  std::string signature(kSignatureBytes, 0);
  crypto_sign_final_create(&state, room_in(signature), nullptr, KeyPair(secret_key).expanded.data());
  return signature;
}

bool is_signature_of(std::string_view signature, const std::string& public_key, std::string_view heading,
                     std::string_view bytes) {
  crypto_sign_state state = hashed(heading, bytes);
  return signature.size() == kSignatureBytes && crypto_sign_final_verify(&state, raw(signature), raw(public_key)) == 0;
}

}  // namespace fusion_cache::remote
