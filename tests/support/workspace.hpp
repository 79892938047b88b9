#pragma once

#include <sys/types.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "base/system.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

struct Ended {
  int status;  ///< the exit status, or 128 plus the signal
  std::string out;
  std::string err;

  /// Its standard output, after requiring that it succeeded.
  [[nodiscard]] nlohmann::json json() const;
  [[nodiscard]] bool says(std::string_view text) const { return (out + err).find(text) != std::string::npos; }
  /// Whether PoCL's own log, which `on_a_new_machine` turns on, shows a compile.
  [[nodiscard]] bool compiled() const { return says("building from sources") || says("Built a specialized WG"); }
};

struct Process {
  pid_t id;
  std::string output_stem;

  [[nodiscard]] Ended wait() const;
};

/// A folder for a test's files, and the programs that run in it.
class Workspace {
 public:
  [[nodiscard]] std::string operator/(std::string_view name) const { return folder_.path() / name; }
  /// Gives the file's path.
  std::string write(std::string_view name, std::string_view contents);
  [[nodiscard]] std::string read(std::string_view name) const;

  /// The build folder is first on the `PATH`, and `cache.db` is the default cache.
  Process start(const Words& command, const Variables& variables = {});
  Ended run(const Words& command, const Variables& variables = {}) { return start(command, variables).wait(); }
  /// Runs `fusion-cache` with the words of this line.
  Ended cli(std::string_view line, const Variables& variables = {});
  /// The same with `--json`, for a command that must succeed.
  nlohmann::json json(const std::string& line) { return cli(line + " --json").json(); }
  /// An empty driver cache, and PoCL's log.
  Variables on_a_new_machine();

 private:
  TemporaryFolder folder_;
  int started_ = 0;
};

/// Where the tests and the programs are.
std::filesystem::path build_folder();

/// These settings, under the mock driver of programs/other_driver.cpp.
Variables other_driver(Variables settings = {});

/// Polls for up to two minutes.
bool eventually(const std::function<bool()>& condition);

}  // namespace fusion_cache::test
