#include "search_replay.hpp"

#include <cmath>
#include <limits>
#include <map>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "search/strategy.hpp"

namespace fusion_cache::bench {
namespace {

using search::Space;
using Row = std::vector<std::string>;
using Times = std::vector<std::optional<double>>;

constexpr std::size_t kLongestFile = std::size_t{1} << 30U;
constexpr double kCloseEnough = 1.05;

struct Table {
  Row names;
  std::vector<Row> settings;
  Times times;
};

/// Commas between double quotes belong to the cell.
Row cells_of(std::string_view line) {
  Row cells(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == ',' && !quoted) {
      cells.emplace_back();
    } else if (letter != '\r') {
      cells.back() += letter;
    }
  }
  return mapped(cells, [](const std::string& cell) { return std::string(trimmed(cell)); });
}

Table read_table(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = read_file(path, kLongestFile);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  const std::vector<std::string> lines = split(text, '\n');
  const Row header = cells_of(lines.empty() ? "" : lines.front());
  const std::size_t time_column = position_of(header, std::string("time_ms"));
  if (time_column == header.size()) refuse("{}: the first line names no time_ms column", path);
  if (time_column == 0) refuse("{}: no parameter columns come before time_ms", path);

  Table table{part_of(header, 0, time_column), {}, {}};
  for (std::size_t line = 1; line < lines.size(); ++line) {
    const Row cells = cells_of(lines[line]);
    if (cells == Row(1)) continue;
    if (cells.size() <= time_column) {
      refuse("{}:{}: the row has {}, but time_ms is column {}", path, line + 1, counted(cells.size(), "column"),
             time_column + 1);
    }
    const std::string& cell = cells[time_column];
    const auto time = parse_number<double>(cell);
    if (!cell.empty() && !(time && std::isfinite(*time) && *time > 0)) {
      refuse("{}:{}: time_ms must be a positive number, or empty for a failure, not '{}'", path, line + 1, cell);
    }
    table.settings.push_back(part_of(cells, 0, time_column));
    table.times.push_back(time);
  }
  if (table.times.empty()) refuse("{}: there are no rows", path);
  return table;
}

/// Words come first, then numbers in ascending order.
std::pair<double, std::string> sort_key(const std::string& value) {
  const auto number = parse_number<double>(value);
  return {number && std::isfinite(*number) ? *number : -HUGE_VAL, value};
}

Space space_of(const Table& table, const std::string& path) {
  std::vector<search::Parameter> parameters;
  std::vector<std::map<std::string, Space::Choice>> choices(table.names.size());
  for (std::size_t column = 0; column < table.names.size(); ++column) {
    for (const Row& row : table.settings) choices[column][row[column]];
    if (choices[column].size() > std::numeric_limits<Space::Choice>::max()) {
      refuse("{}: {} has too many different values for a parameter", path, table.names[column]);
    }
    Row values = mapped(choices[column], [](const auto& entry) { return entry.first; });
    std::ranges::sort(values, {}, sort_key);
    for (std::size_t i = 0; i < values.size(); ++i) choices[column][values[i]] = static_cast<Space::Choice>(i);
    parameters.push_back({table.names[column], std::move(values)});
  }
  Space space(std::move(parameters));
  std::vector<Space::Choice> point(choices.size());
  for (const Row& row : table.settings) {
    for (std::size_t column = 0; column < row.size(); ++column) point[column] = choices[column].at(row[column]);
    space.add(point);
  }
  return space;
}

/// The fewest draws without replacement that find a good row at least half of the time.
double median_random_trials(std::size_t rows, std::size_t good) {
  constexpr double kRoundingError = 1e-9;
  std::size_t draws = 0;
  for (double all_missed = 1; all_missed > 0.5 + kRoundingError; ++draws) {
    all_missed *= static_cast<double>(rows - good - draws) / static_cast<double>(rows - draws);
  }
  return static_cast<double>(draws);
}

std::optional<double> finite_median(std::vector<double> values) {
  std::ranges::sort(values);
  const double median = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  return std::isfinite(median) ? std::optional(median) : std::nullopt;
}

/// Adds a run and the times of its choices, each of which counts as one of `choices` in the mean.
void add_run(Replay& replay, const Space& space, const Times& times, std::size_t trials, double choices) {
  search::Strategy strategy(space, replay.runs.size());
  std::vector<std::size_t>& run = replay.runs.emplace_back();
  while (run.size() < trials) {
    const Stopwatch stopwatch;
    if (!run.empty()) strategy.report(run.back(), times[run.back()]);
    run.push_back(strategy.next().value());
    const double milliseconds = stopwatch.milliseconds();
    replay.mean_choice_ms += milliseconds / choices;
    replay.worst_choice_ms = std::max(replay.worst_choice_ms, milliseconds);
  }
}

}  // namespace

Replay replay_search(const std::string& csv_path, std::size_t seeds, std::size_t trials) {
  if (seeds == 0 || trials == 0) refuse("a replay needs at least one seed and one trial");
  const Table table = read_table(csv_path);
  const Space space = space_of(table, csv_path);
  double best = HUGE_VAL;
  for (const auto& time : table.times) best = std::min(best, time.value_or(HUGE_VAL));
  if (best == HUGE_VAL) refuse("{}: no row has a time", csv_path);
  const auto is_good = [&](const std::optional<double>& time) { return time && *time <= best * kCloseEnough; };

  Replay replay;
  replay.random_trials =
      median_random_trials(space.size(), static_cast<std::size_t>(std::ranges::count_if(table.times, is_good)));
  trials = std::min(trials, space.size());
  while (replay.runs.size() < seeds) add_run(replay, space, table.times, trials, static_cast<double>(seeds * trials));
  replay.median_trials = finite_median(mapped(replay.runs, [&](const std::vector<std::size_t>& run) {
    const auto arrival = std::ranges::find_if(run, [&](std::size_t row) { return is_good(table.times[row]); });
    return arrival == run.end() ? HUGE_VAL : static_cast<double>(arrival - run.begin() + 1);
  }));
  return replay;
}

}  // namespace fusion_cache::bench
