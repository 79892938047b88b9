#include "frontend/npy.hpp"

#include "harness.hpp"

void fusion_cache::fuzz::consume(std::string_view bytes) {
  const definition::Array array = frontend::parse_npy(bytes, "input");
  const definition::Array again = frontend::parse_npy(frontend::print_npy(array), "printed");
  require(again.type == array.type && again.shape == array.shape && again.bytes == array.bytes,
          "printing keeps the array");
}
