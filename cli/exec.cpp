#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/collections.hpp"
#include "base/installation.hpp"
#include "base/text.hpp"
#include "capture.hpp"
#include "contents.hpp"
#include "layer/capture_staging.hpp"
#include "layer/journal.hpp"
#include "remote/remote.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {
namespace {

volatile std::sig_atomic_t child = 0;

/// Gives the program's exit status, or 128 plus its signal, as a shell does.
int run_to_end(std::vector<std::string> words, std::vector<std::string> variables, bool keeps_output_clear) {
  // Where this is inherited as ignored, there would be no status to wait for.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (keeps_output_clear) posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  pid_t process = 0;
  const int error = posix_spawnp(&process, words[0].c_str(), &files, nullptr, pointers_to(words).data(),
                                 pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) refuse("cannot run {}: {}", words[0], std::strerror(error));
  child = process;
  // A terminal signals the program itself. Anyone else's signal is passed on.
  struct sigaction pass_on {};
  pass_on.sa_flags = SA_SIGINFO | SA_RESTART;
  pass_on.sa_sigaction = [](int signal, siginfo_t* origin, void* /*context*/) {
    if (origin->si_code != SI_KERNEL) kill(child, signal);
  };
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) sigaction(signal, &pass_on, nullptr);
  int status = 0;
  waitpid(process, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/// How often the journal has each event, by reason.
class Tally {
 public:
  explicit Tally(const std::filesystem::path& journal) {
    for (const std::string& line : split(read_file(journal, SIZE_MAX), '\n')) {
      if (const std::size_t tab = line.find('\t'); tab != std::string::npos)
        ++counts_[line.substr(0, tab)][line.substr(tab + 1)];
    }
  }

  const std::map<std::string, std::size_t>& reasons(const char* event) { return counts_[event]; }
  std::size_t total(const char* event) {
    std::size_t sum = 0;
    for (const auto& [reason, count] : reasons(event)) sum += count;
    return sum;
  }
  std::string describe(const char* event, std::string_view words) {
    const auto parts =
        mapped(reasons(event), [](const auto& entry) { return fmt::format("{} {}", entry.second, entry.first); });
    return fmt::format("{} {}{}", total(event), words, parts.empty() ? "" : " (" + join(parts) + ")");
  }

 private:
  std::map<std::string, std::map<std::string, std::size_t>> counts_;
};

}  // namespace

int exec_command(const Arguments& arguments) {
  if (arguments.files.empty()) refuse("exec needs a program, as in: fusion-cache exec -- clpeak");
  std::map<std::string, std::string> variables = layer_variables(cache_path(arguments));
  if (variables.empty()) fail(ErrorKind::Storage, "libfusion_cache_layer.so is not installed with this program");
  for (const std::string& path : arguments.shipped) {
    require_existing(path);
    variables["FUSION_CACHE_SHIPPED"] += std::filesystem::absolute(path).string() + ":";
  }
  if (!arguments.device.empty()) variables["FUSION_CACHE_DEVICE"] = arguments.device;
  const remote::Settings remote = remote::Settings::of(arguments.remote, arguments.trust);
  if (!remote.url.empty() || arguments.remote) variables[remote::kRemoteVariable] = remote.url;
  if (!remote.trust.empty()) variables[remote::kTrustVariable] = join(remote.trust, ":");
  // PyOpenCL's own cache salts each source, and its binaries hold no code for launches.
  variables["PYOPENCL_NO_CACHE"] = "1";
  const TemporaryFolder folder;
  const std::string journal = variables[layer::kJournalVariable] = folder.path() / "journal";
  write_file(journal, "");
  std::optional<Capture> capture;
  if (!arguments.capture.empty()) variables[layer::kCaptureVariable] = capture.emplace(arguments.capture).staging();

  const int status = run_to_end(arguments.files, environment_with(variables), arguments.json);
  Tally tally(journal);
  if (capture) capture->collect();
  if (tally.total(layer::kLoaded) == 0) {
    print_warning(fmt::format(
        "nothing was cached: {} did not use OpenCL, or its libOpenCL.so.1 ignores layers. The CUDA toolkit's does; put "
        "the system's first on LD_LIBRARY_PATH",
        arguments.files[0]));
  }
  if (arguments.json) {
    Json report({{"status", status},
                 {"layer_loaded", tally.total(layer::kLoaded) > 0},
                 {"stats",
                  {{"compiles", tally.total(layer::kMiss) + tally.total(layer::kPassed)},
                   {"loads", tally.total(layer::kHit)},
                   {"new_launches", tally.total(layer::kNewLaunch)},
                   {"formats", tally.reasons(layer::kHit)},
                   {"misses", tally.reasons(layer::kMiss)},
                   {"passed", tally.reasons(layer::kPassed)}}}});
    if (capture) report["capture"] = capture->report();
    print_json(report);
  } else if (tally.total(layer::kLoaded) > 0 && !arguments.quiet) {
    fmt::print(stderr, "fusion-cache: {}, {}, {}.\n", tally.describe(layer::kHit, "loaded"),
               tally.describe(layer::kMiss, "compiled"), tally.describe(layer::kPassed, "left to the driver"));
    if (capture) fmt::print(stderr, "{}", capture->summary());
  }
  return status;
}

}  // namespace fusion_cache::cli
