// Short by default. scripts/soak runs the long form.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/random.hpp"
#include "base/text.hpp"
#include "store/catalog.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

using store::Store;

constexpr std::size_t kWriters = 8;

int rounds(const char* variable, int otherwise) { return parse_number<int>(environment(variable)).value_or(otherwise); }

store::Trial entry(std::size_t writer, std::uint32_t number) {
  store::Trial trial{{writer, 0}, std::to_string(number), number};
  Random random(number);
  for (const std::size_t size = random.below(20'000); trial.detail.size() < size;)
    trial.detail += static_cast<char>(random.bits());
  return trial;
}

/// Counts its commits in memory that outlives it.
pid_t start_writer(const std::string& path, std::size_t writer, std::atomic<std::uint32_t>& committed) {
  const pid_t process = fork();
  if (process != 0) return process;
  try {
    store::Catalog catalog = store::Catalog(
                                 path, {}, [](std::string_view) { _exit(1); }, 0)
                                 .strict();
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      catalog.write([&](Store& store) { store.put(entry(writer, committed)); });
      ++committed;
    }
  } catch (...) {
    _exit(2);
  }
}

std::string damaged(std::string bytes, Random& random) {
  // A third of the damage is to the header and the schema, a page that chance would rarely find.
  const auto place = [&] { return random.below(random.below(3) == 0 ? 4096 : bytes.size()); };
  const std::size_t at = place();
  const std::size_t length = std::min(1 + random.below(5000), bytes.size() - at);
  switch (random.below(5)) {
    case 0: return bytes.substr(0, at);
    case 1: return bytes.replace(at, length, length, '\0');
    case 2: return bytes.replace(at, length, bytes.substr(random.below(bytes.size() - length + 1), length));
    default:
      for (std::size_t flips = 1 + random.below(40); flips > 0; --flips) {
        char& byte = bytes[place()];
        byte = static_cast<char>(byte ^ 1 << random.below(8));
      }
      return bytes;
  }
}

TEST_SUITE_BEGIN("soak");

TEST_CASE("writers that are killed at random moments lose no committed entry") {
  Workspace here;
  using Counts = std::array<std::atomic<std::uint32_t>, kWriters>;
  Counts& committed =
      *new (mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Counts{};
  std::array<pid_t, kWriters> writers{};
  const auto start = [&](std::size_t which) {
    writers.at(which) = start_writer(here / "cache.db", which, committed.at(which));
  };
  const auto stop = [&](std::size_t which) {
    int status = 0;
    kill(writers.at(which), SIGKILL);
    waitpid(writers.at(which), &status, 0);
    CHECK(WIFSIGNALED(status));
  };
  for (std::size_t which = 0; which < kWriters; ++which) start(which);
  Random random(1);
  for (int kills = rounds("FUSION_CACHE_SOAK_KILLS", 60); kills > 0; --kills) {
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(60'000)));
    const std::size_t which = random.below(kWriters);
    stop(which);
    start(which);
  }
  for (std::size_t which = 0; which < kWriters; ++which) stop(which);

  Store store(here / "cache.db", Store::Access::Read);
  const Store::Report report = store.verify(false);
  MESSAGE(report.entries, " entries");
  CHECK(report.entries > 0);
  CHECK(report.faults.empty());
  for (std::size_t which = 0; which < kWriters; ++which) {
    for (std::uint32_t number = 0; number < committed.at(which); ++number) {
      const store::Trial expected = entry(which, number);
      CHECK(store.find<store::Trial>(expected.address()).value_or(store::Trial{}).detail == expected.detail);
    }
  }
}

TEST_CASE("no damage to a file gives a wrong result or a crash") {
  Workspace here;
  const std::vector<Fusion> fusions = parse_fusions("def f(x: f32[64]): return x * 3\ndef g(x: f32[64]): return x * 5");
  const auto start_program = [&](CacheOptions options, bool preloads) {
    options.log = [](std::string_view) {};
    Cache opened(queue().get(), options);
    if (preloads) opened.preload();
    CHECK(compute(fusions[0], {{{64}, {2}}}, opened).at(0) == Numbers(64, 6));
    CHECK(compute(fusions[1], {{{64}, {2}}}, opened).at(0) == Numbers(64, 10));
    return opened.stats().compiles;
  };
  start_program({.path = here / "sound.db"}, false);
  const std::string sound = here.read("sound.db");
  int noticed = 0;
  const int files = rounds("FUSION_CACHE_SOAK_FILES", 60);
  for (int round = 0; round < files; ++round) {
    INFO("round ", round);
    Random random(static_cast<std::uint64_t>(round));
    Workspace fresh;
    const std::string path = fresh.write("cache.db", damaged(sound, random));
    const CacheOptions options =
        round % 3 == 0 ? CacheOptions{.path = "", .shipped = {path}} : CacheOptions{.path = path};
    noticed += start_program(options, round % 2 == 0) > 0 ? 1 : 0;
  }
  MESSAGE(noticed, " of ", files, " files cost a compile");
  CHECK(noticed > files / 4);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
