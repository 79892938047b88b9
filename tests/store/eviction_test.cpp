#include <thread>

#include "base/random.hpp"
#include "base/text.hpp"
#include "store/catalog.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

using store::BinaryRecord;
using store::Store;

constexpr std::int64_t kCap = 1'000'000;

/// 20 kB that do not compress.
BinaryRecord binary(std::uint64_t number) {
  BinaryRecord record{{number, number}, {{opencl::Format::Native, "cpu", "driver"}, "driver", ""}};
  for (Random random(number); record.binary.bytes.size() < 20'000;)
    record.binary.bytes += static_cast<char>(random.bits());
  return record;
}

struct Capped : Workspace {
  void add(std::uint64_t number) {
    catalog->write([&](Store& store) {
      store.put(binary(number));
      store.put(store::Tuning{{number, number}, {}, "device"});
    });
  }
  bool has(std::uint64_t number) { return catalog->find<BinaryRecord>(binary(number).address()).has_value(); }

  std::string path = *this / "cache.db";
  std::optional<store::Catalog> catalog{std::in_place, path, std::vector<store::Shipped>(), store::print_warning, kCap};
};

TEST_SUITE_BEGIN("eviction");

TEST_CASE_FIXTURE(Capped, "after three times the cap, the file is near it, with every tuning and the newest binaries") {
  for (std::uint64_t number = 0; number < 150; ++number) add(number);
  CHECK(std::filesystem::file_size(path) <= kCap);
  CHECK(std::filesystem::file_size(path) > kCap * 8 / 10);
  CHECK(catalog->list<store::Tuning>().size() == 150);
  CHECK(has(149));
  CHECK(!has(0));

  CHECK(json("prune --max-size 130K")["bytes"] <= 130'000);
  CHECK(catalog->list<store::Tuning>().size() == 150);
  CHECK(catalog->list<BinaryRecord>().size() <= 1);
}

TEST_CASE_FIXTURE(Capped, "what was used outlives what was written later") {
  for (std::uint64_t number = 0; number < 30; ++number) add(number);
  store::Database(path, store::Access::Write).run_script("UPDATE binaries SET used = used - 100000");
  CHECK(has(0));
  catalog.reset();
  catalog.emplace(path, std::vector<store::Shipped>(), store::print_warning, kCap);
  for (std::uint64_t number = 30; number < 55; ++number) add(number);
  CHECK(has(0));
  CHECK(!has(1));
}

TEST_CASE_FIXTURE(Capped, "threads write, read and evict through one catalog") {
  std::atomic<int> found = 0;
  {
    std::array<std::jthread, 4> threads;
    for (std::uint64_t thread = 0; thread < threads.size(); ++thread) {
      threads.at(thread) = std::jthread([&, thread] {
        for (std::uint64_t number = 20 * thread; number < 20 * (thread + 1); ++number) {
          add(number);
          found += catalog->list<store::Tuning>(Hash{number, number}).size() == 1 ? 1 : 0;
        }
      });
    }
  }
  CHECK(found == 80);
  CHECK(cli("verify").status == 0);
}

TEST_CASE("sizes are read as people write them") {
  CHECK(parse_bytes("200M") == 200'000'000);
  CHECK(parse_bytes("1.5 GB") == 1'500'000'000);
  CHECK(parse_bytes("64KiB") == 65'536);
  CHECK(parse_bytes("0") == 0);
  for (const char* text : {"", "M", "-1", "5 parsecs", "5Mx"}) CHECK(!parse_bytes(text));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
