#include "frontend/t1/reader.hpp"
#include "harness.hpp"

void fusion_cache::fuzz::consume(std::string_view bytes) {
  // An input may name only files in that folder.
  for (const char* way_out : {"\"/", "\"\\", ".."}) {
    if (bytes.find(way_out) != std::string_view::npos) return;
  }
  exercise(frontend::parse_t1(bytes, PROJECT_FOLDER "/tests/compatibility"));
}
