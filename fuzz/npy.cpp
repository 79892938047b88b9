#include "harness.hpp"

void fusion_cache::fuzz::consume(std::string_view bytes) {
  const formats::Array array = formats::parse_npy(bytes, "input");
  const formats::Array again = formats::parse_npy(print_npy(array), "printed");
  require(again.type == array.type && again.shape == array.shape && again.bytes == array.bytes,
          "printing keeps the array");
}
