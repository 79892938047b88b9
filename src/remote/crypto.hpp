#pragma once

// All that is asked of libsodium. Keys and signatures are their raw bytes.

#include <string>
#include <string_view>

namespace fusion_cache::remote {

inline constexpr std::size_t kKeyBytes = 32;
inline constexpr std::size_t kSignatureBytes = 64;

std::string random_bytes(std::size_t count);
std::string sha256(std::string_view bytes);

/// A secret key is any `kKeyBytes` random bytes.
std::string public_key_of(const std::string& secret_key);
/// Ed25519ph, of `heading` followed by `bytes`.
std::string signature_of(const std::string& secret_key, std::string_view heading, std::string_view bytes);
bool is_signature_of(std::string_view signature, const std::string& public_key, std::string_view heading,
                     std::string_view bytes);

}  // namespace fusion_cache::remote
