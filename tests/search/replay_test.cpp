#include <doctest/doctest.h>

#include <set>

#include "../../bench/search_replay.hpp"
#include "base/system.hpp"
#include "fusion_cache/error.hpp"

namespace fusion_cache::bench {
namespace {

Replay replay_text(const std::string& csv, std::size_t seeds = 3, std::size_t trials = 100) {
  const TemporaryFolder folder;
  write_file(folder.path() / "space.csv", csv);
  return replay_search((folder.path() / "space.csv").string(), seeds, trials);
}

/// The row `best` takes half as long as the others.
std::string needle(std::size_t rows, std::size_t best) {
  std::string csv = "size,time_ms\n";
  for (std::size_t row = 0; row < rows; ++row) csv += std::to_string(row + 1) + (row == best ? ",1\n" : ",2\n");
  return csv;
}

TEST_CASE("a replay reads a byte order mark, CRLF, quotes, failures and short rows") {
  const Replay replay = replay_text("\xEF\xBB\xBFmode,time_ms,status\r\n\"a,b\",2.5,ok\r\nc,\r\n,1\r\n\r\n");
  REQUIRE(replay.runs.size() == 3);
  for (const auto& run : replay.runs) CHECK(std::set(run.begin(), run.end()) == std::set<std::size_t>{0, 1, 2});
  CHECK(replay.median_trials.has_value());
}

TEST_CASE("a replay gives the exact median of random search") {
  CHECK(replay_text(needle(100, 5), 1, 1).random_trials == 50);
  CHECK(replay_text(needle(101, 5), 1, 1).random_trials == 51);
  CHECK(replay_text(needle(1, 0)).random_trials == 1);
}

TEST_CASE("a replay gives no median where most runs do not arrive") {
  CHECK_FALSE(replay_text(needle(1000, 500), 5, 2).median_trials.has_value());
}

TEST_CASE("a replay does not depend on the times of untried rows") {
  CHECK(replay_text(needle(1000, 500), 1, 10).runs == replay_text(needle(1000, 501), 1, 10).runs);
}

TEST_CASE("a replay refuses a file that is not a measured space") {
  for (const char* csv : {"", "a,b\n1,2\n", "time_ms\n1\n", "a,time_ms\n", "a,time_ms\n1\n", "a,time_ms\n1,fast\n",
                          "a,time_ms\n1,-1\n", "a,time_ms\n1,nan\n", "a,time_ms\n1,\n"}) {
    CAPTURE(csv);
    CHECK_THROWS_AS(replay_text(csv), Error);
  }
  CHECK_THROWS_AS(replay_text(needle(3, 0), 0), Error);
}

}  // namespace
}  // namespace fusion_cache::bench
