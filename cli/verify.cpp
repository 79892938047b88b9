#include "base/text.hpp"
#include "contents.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {

int verify_command(const Arguments& arguments) {
  const std::string path = required_cache_path(arguments);
  store::Store::Report report;
  try {
    report = open_existing(path)->verify(false);
  } catch (const store::DamagedDatabase& error) {
    report.faults.emplace_back(error.what());
  }
  if (arguments.json) {
    print_json({{"records", report.entries}, {"damaged", report.faults.size()}, {"faults", report.faults}});
  } else {
    for (const std::string& fault : report.faults) fmt::print("{}\n", fault);
    fmt::print(
        "{}: {} checked, {}.\n", path, counted(report.entries, "record"),
        report.faults.empty() ? "all sound" : counted(report.faults.size(), "fault") + "; `prune` removes damage");
  }
  return report.faults.empty() ? 0 : 1;
}

}  // namespace fusion_cache::cli
