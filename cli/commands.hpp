#pragma once

// One function for each command. Each gives its exit status, and reports failure by throwing `Error`.

#include <optional>
#include <string>
#include <vector>

namespace fusion_cache::cli {

inline constexpr const char* kAllDevices = "all";

/// What the command line said. Each command reads only the options that it offers.
struct Arguments {
  std::vector<std::string> files;
  std::string cache;
  std::string device;
  bool json = false;

  std::vector<std::string> only;
  std::vector<std::string> dimensions;

  std::optional<std::string> budget;
  std::string deadline = "0s";
  std::string shard = "1/1";
  bool no_tune = false;
  bool retune = false;
  bool dry_run = false;

  std::vector<std::string> inputs;
  std::vector<std::string> scalars;
  std::string output_folder;
  std::string on_miss = "compile";
  int repeat = 5;
  std::optional<int> rounds;  ///< the `--repeat` of a profile
  bool clblast = false;

  std::string subject;
  std::string why;
  bool source = false;

  bool no_binaries = false;
  std::string max_slowdown = "10%";
  bool markdown = false;
  std::string max_size;
  std::vector<std::string> remove;
  bool superseded = false;

  std::vector<std::string> shipped;
  bool quiet = false;
  std::string capture;

  std::optional<std::string> remote;
  std::vector<std::string> trust;
  std::string key;
};

int devices_command(const Arguments& arguments);
int id_command(const Arguments& arguments);
int warm_command(const Arguments& arguments);
int run_command(const Arguments& arguments);
int profile_command(const Arguments& arguments);
int inspect_command(const Arguments& arguments);
int export_command(const Arguments& arguments);
int import_command(const Arguments& arguments);
int diff_command(const Arguments& arguments);
int verify_command(const Arguments& arguments);
int prune_command(const Arguments& arguments);
int exec_command(const Arguments& arguments);
int keygen_command(const Arguments& arguments);
int push_command(const Arguments& arguments);
int pull_command(const Arguments& arguments);

}  // namespace fusion_cache::cli
