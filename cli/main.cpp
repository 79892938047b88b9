#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/text.hpp"
#include "commands.hpp"
#include "opencl/mesa.hpp"
#include "output.hpp"
#include "tune/messages.hpp"

namespace fusion_cache::cli {
namespace {

constexpr const char* kFileKinds = "A .fuse, .onnx or T1 .json file";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", FUSION_CACHE_VERSION);
    app_.require_subcommand(1);
    app_.footer("Options come after the command. Exit status: 0 done, 1 the job failed, 2 bad usage or input.");
    add("devices", "List the OpenCL devices, and the keys that they get", devices_command);
    CLI::App* id = add("id", "Print the ID of each fusion in a file", id_command);
    id->add_option("FILE", arguments_.files, kFileKinds)->required();
    add_selection(id);
    add_warm();
    add_run();
    add_profile();
    add_inspect();
    add_transfers();
    add("verify", "Check every entry; exit 1 on damage", verify_command);
    add_prune();
    add_exec();
    add_sharing();
  }

  int run(int count, char** words) {
    words_.assign(words, words + count);
    app_.failure_message([this](const CLI::App* app, const CLI::Error& error) {
      return without_credentials(CLI::FailureMessage::simple(app, error));
    });
    try {
      // A program's arguments reach it untouched.
      char** const end = words + count;
      char** const split =
          count > 1 && std::string_view(words[1]) == "exec" ? std::find(words, end, std::string_view("--")) : end;
      app_.parse(static_cast<int>(split - words), words);
      if (split != end) arguments_.files.insert(arguments_.files.end(), split + 1, end);
      return chosen_(arguments_);
    } catch (const CLI::ParseError& error) {
      if (count == 1) fmt::print(stderr, "{}", app_.help());
      if (count > 1 && app_.exit(error) == 0) return 0;
      if (std::find(words, words + count, std::string_view("--json")) != words + count)
        print_json({{"error", without_credentials(error.what())}});
      return 2;
    } catch (const Error& error) {
      return report_failure(error.what(), error.kind() == ErrorKind::BadInput ? 2 : 1);
    } catch (const std::exception& error) {
      return report_failure(error.what(), 1);
    }
  }

 private:
  using Command = int (*)(const Arguments&);

  /// A URL in the wrong place is taken for a file, or for an unknown argument.
  [[nodiscard]] std::string without_credentials(std::string message) const {
    for (const std::string& word : words_) {
      if (word.find_first_of("@?", word.find("://")) != std::string::npos)
        message = replace_all(message, word, "<a URL>");
    }
    return message;
  }

  [[nodiscard]] int report_failure(const char* cause, int status) const {
    const std::string message = without_credentials(cause);
    fmt::print(stderr, "fusion-cache: error: {}\n", message);
    if (arguments_.json) print_json({{"error", message}});
    return status;
  }

  CLI::App* add(const std::string& name, const std::string& description, Command command) {
    CLI::App* app = app_.add_subcommand(name, description)->callback([this, command] { chosen_ = command; });
    app->add_option("--cache", arguments_.cache,
                    "The cache file; else FUSION_CACHE_PATH, else one in the XDG cache folder")
        ->type_name("PATH");
    app->add_option("--device", arguments_.device,
                    "An index or a part of a name; else FUSION_CACHE_DEVICE, else the first GPU")
        ->type_name("TEXT_OR_INDEX");
    app->add_flag("--json", arguments_.json, "Print one JSON object");
    return app;
  }

  static void repeatable(CLI::App* app, const std::string& name, std::vector<std::string>& values,
                         const std::string& type, const std::string& description) {
    app->add_option(name, values, description)->type_name(type)->allow_extra_args(false);
  }

  void add_selection(CLI::App* app,
                     const std::string& about_inputs = "An input that an ONNX model takes axes or a shape from") {
    repeatable(app, "--only", arguments_.only, "NAME", "Just this fusion");
    repeatable(app, "--dim", arguments_.dimensions, "D=SIZES",
               "On every warm line: a size, a list, a range such as range(1, 513), or a formula of other dimensions");
    repeatable(app, "--input", arguments_.inputs, "NAME=F.npy", about_inputs);
  }

  void add_warm() {
    CLI::App* app = add("warm", "Tune, compile and store fusions", warm_command);
    app->add_option("FILE", arguments_.files,
                    ".fuse, .onnx, T1 .json or .misses files; without any, all that the cache has recorded");
    add_selection(app);
    add_remote(app);
    offer_all_devices(app);
    app->add_option("--budget", arguments_.budget,
                    "The time for the whole search, such as 500ms or 5m; else a T1 file's, else 30s")
        ->type_name("TIME");
    CLI::Option* no_tune = app->add_flag("--no-tune", arguments_.no_tune, "Only compile");
    app->add_flag("--retune", arguments_.retune, "Forget earlier trials, and search again")->excludes(no_tune);
    app->add_flag("--dry-run", arguments_.dry_run, "Only say how many plans and programs it would make");
    app->add_option("--shard", arguments_.shard, "Do only part I of N, counted from 1")->type_name("I/N");
    app->add_option("--deadline", arguments_.deadline,
                    "When a candidate counts as hanging; else 4 s plus 20 times the slowest run")
        ->type_name("TIME");
  }

  void add_launching(CLI::App* app) {
    add_selection(app, "An input, as .npy or .pb; without any, the warm lines run on seeded random data");
    add_shipped(app);
    add_remote(app);
    repeatable(app, "--scalar", arguments_.scalars, "NAME=V", "A run-time scalar");
    app->add_option("--on-miss", arguments_.on_miss, "What to do without stored machine code")
        ->check(CLI::IsMember({"compile", "tune", "background", "fail"}))
        ->capture_default_str();
  }

  void add_run() {
    CLI::App* app = add("run", "Run fusions through the library, as an application would", run_command);
    app->add_option("FILE", arguments_.files, kFileKinds)->required();
    add_launching(app);
    app->add_option("--output-dir", arguments_.output_folder, "Write each output there, as NAME.npy")->type_name("DIR");
    app->add_option("--repeat", arguments_.repeat, "Launch this often, and report the median time")
        ->check(CLI::Range(1, 1'000'000).description(""))
        ->capture_default_str();
    app->add_flag("--clblast", arguments_.clblast, "Call CLBlast for the products that it won, through the layer");
  }

  void add_profile() {
    CLI::App* app = add("profile", "Show where the time goes, as a table, a page and a trace", profile_command);
    app->add_option("FILE", arguments_.files, kFileKinds)->required()->expected(1);
    add_launching(app);
    app->add_option("--output-dir", arguments_.output_folder,
                    "Write NAME.profile.html and NAME.trace.json there; else in the current folder")
        ->type_name("DIR");
    app->add_option("--repeat", arguments_.rounds, "Profile this many launches; else for 2 s, and from 8 to 400")
        ->check(CLI::Range(1, 10'000).description(""));
  }

  void add_inspect() {
    CLI::App* app = add("inspect", "Show what is stored, or why a fusion would miss", inspect_command);
    CLI::Option* subject = app->add_option("ID_OR_NAME", arguments_.subject, "One fusion, in detail");
    app->add_flag("--source", arguments_.source, "Show the kernels' OpenCL C");
    app->add_option("--why", arguments_.why, "Say why each fusion in the file would hit or miss")
        ->type_name("FILE")
        ->excludes(subject);
    add_shipped(app);
    app->get_option("--shipped")->needs("--why");
    add_selection(app);
  }

  void add_transfers() {
    CLI::App* out = add("export", "Write a cache to ship, or a report", export_command);
    out->add_option("OUT", arguments_.subject, "Ends in .db, .json, .t4.json, .csv, .html, .cpp or .misses")
        ->required();
    CLI::App* in = add("import", "Merge exported caches into this one", import_command);
    in->add_option("FILE", arguments_.files, "Caches, in any order")->required();
    for (CLI::App* app : {out, in})
      app->add_flag("--no-binaries", arguments_.no_binaries, "Leave out machine code; tunings are kept");
    CLI::App* diff = add("diff", "Compare two caches; exit 1 on a slowdown or on lost coverage", diff_command);
    diff->add_option("CACHES", arguments_.files, "OLD and NEW")->required()->expected(2);
    diff->add_option("--max-slowdown", arguments_.max_slowdown, "What to allow beyond the measured noise")
        ->type_name("PERCENT")
        ->capture_default_str();
    diff->add_flag("--markdown", arguments_.markdown, "Print Markdown");
  }

  void add_prune() {
    CLI::App* app = add("prune", "Remove damaged entries, and evict what was used least recently", prune_command);
    app->add_option("--max-size", arguments_.max_size,
                    "Such as 200M, or 0 for no cap; else FUSION_CACHE_MAX_SIZE, else 2G")
        ->type_name("SIZE");
    repeatable(app, "--remove", arguments_.remove, "ID_OR_NAME", "Remove this fusion");
    app->add_flag("--superseded", arguments_.superseded, "Remove the versions whose name another one holds");
  }

  void add_shipped(CLI::App* app) {
    repeatable(app, "--shipped", arguments_.shipped, "PATH", "A read-only cache to look in as well");
  }

  static void offer_all_devices(CLI::App* app) {
    CLI::Option* device = app->get_option("--device");
    device->description(device->get_description() + "; or 'all', for each kind of device once");
  }

  void add_remote(CLI::App* app) {
    app->add_option("--remote", arguments_.remote, "A remote cache, over http, https or s3; else FUSION_CACHE_REMOTE")
        ->type_name("URL");
    repeatable(app, "--trust", arguments_.trust, "KEY.pub",
               "A key whose signatures count there; else FUSION_CACHE_TRUST");
  }

  void add_sharing() {
    CLI::App* keygen = add("keygen", "Make a pair of keys for signing a remote cache", keygen_command);
    keygen->add_option("NAME", arguments_.subject, "Writes NAME and NAME.pub")->required();
    CLI::App* push = add("push", "Sign this cache, and merge it into a remote one", push_command);
    push->add_option("URL,--remote", arguments_.remote, "http, https or s3; else FUSION_CACHE_REMOTE")
        ->type_name("URL");
    push->add_option("--key", arguments_.key, "The secret key that keygen wrote")->type_name("FILE")->required();
    CLI::App* pull = add("pull", "Merge what a remote cache has for this device into this one", pull_command);
    pull->add_option("FILE", arguments_.files, "Only the fusions of these files");
    add_selection(pull);
    add_remote(pull);
    offer_all_devices(pull);
  }

  void add_exec() {
    CLI::App* app = add("exec", "Run any OpenCL program, with its builds cached", exec_command);
    add_shipped(app);
    add_remote(app);
    app->add_flag("--quiet", arguments_.quiet, "Print no summary");
    app->add_option("--capture", arguments_.capture, "Save its costliest launches, with their data, as T1 files")
        ->type_name("DIR");
    app->add_option("PROGRAM", arguments_.files, "The program and its arguments, after --");
  }

  CLI::App app_{
      "Tunes OpenCL kernels once, and keeps their machine code in one file, so that programs start with no compile.",
      "fusion-cache"};
  std::vector<std::string> words_;
  Arguments arguments_;
  Command chosen_ = nullptr;
};

}  // namespace
}  // namespace fusion_cache::cli

int main(int count, char** words) try {
  if (count == 2 && std::string_view(words[1]) == "--worker") return fusion_cache::tune::serve_as_worker();
  fusion_cache::opencl::prefer_shader_cache_of_files();
  return fusion_cache::cli::CommandLine().run(count, words);
} catch (...) {
  return 1;
}
