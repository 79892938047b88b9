#include "remote/index.hpp"

#include <mutex>
#include <thread>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/random.hpp"
#include "remote/crypto.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

struct Objects {
  std::mutex mutex;
  std::map<std::string, std::string> all;
};

/// One writer's connection. Its requests take seeded times, and it breaks for good after `lifetime` of them.
class Connection : public remote::Server {
 public:
  Connection(Objects& objects, std::uint64_t seed, int lifetime) : objects_(objects), random_(seed), left_(lifetime) {}

  [[nodiscard]] std::string shown() const override { return "memory"; }
  std::optional<std::string> get(const std::string& name, std::size_t /*most_bytes*/) override {
    const std::unique_lock lock = arrive();
    return objects_.all.contains(name) ? std::optional(objects_.all[name]) : std::nullopt;
  }
  bool has(const std::string& name) override { return get(name, 0).has_value(); }
  void put(const std::string& name, std::string_view bytes) override {
    const std::unique_lock lock = arrive();
    objects_.all[name] = bytes;
  }

 private:
  std::unique_lock<std::mutex> arrive() {
    if (left_-- <= 0) fail(ErrorKind::Storage, "killed");
    std::this_thread::sleep_for(std::chrono::microseconds(random_.below(8) == 0 ? random_.below(8000) : 0));
    return std::unique_lock(objects_.mutex);
  }

  Objects& objects_;
  Random random_;
  int left_;
};

TEST_SUITE_BEGIN("remote index");

TEST_CASE("whatever way threads that push interleave or die, a reader sees each one that succeeded") {
  constexpr int kImmortal = 1'000'000;
  const std::string secret(remote::kKeyBytes, 's');
  const std::string key = remote::public_key_of(secret);
  for (const std::uint64_t seed : test_seeds(20)) {
    INFO(seed);
    Objects objects;
    std::array<bool, 5> has_succeeded{};
    const auto push = [&](std::uint64_t writer, int lifetime) {
      Connection connection(objects, seed * 10 + writer, lifetime);
      remote::Shelf shelf(connection, key, secret);
      try {
        remote::update_index(shelf, [&](remote::Index& index) { intern(index.entries, {{}, {}, writer}); });
        has_succeeded.at(writer) = true;
      } catch (const Error&) {
        return;
      }
    };
    const auto check_listed = [&] {
      Connection connection(objects, 0, kImmortal);
      remote::Shelf shelf(connection, key);
      const remote::Index index = remote::read_index(shelf).value();
      for (std::uint64_t writer = 0; writer < has_succeeded.size(); ++writer)
        CHECK((!has_succeeded.at(writer) || contains(index.entries, remote::Index::Entry{{}, {}, writer})));
    };
    Random random(seed);
    const bool has_deaths = random.below(2) == 0;
    tabulated(4UL, [&](std::size_t writer) {
      return std::jthread(push, writer, has_deaths && writer < 2 ? static_cast<int>(random.below(14)) : kImmortal);
    }).clear();
    // One that dies may leave an older version announced, until the next push.
    if (!has_deaths) check_listed();
    push(4, kImmortal);
    CHECK((has_succeeded[2] && has_succeeded[3] && has_succeeded[4]));
    check_listed();
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
