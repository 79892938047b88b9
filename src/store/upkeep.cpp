// Checking a cache, and keeping it within its size.

#include <ctime>

#include "store/store.hpp"

namespace fusion_cache::store {
namespace {

/// Rows are evicted from the table until the file fits, but the most recent stay while they take less than `kept`, a
/// share of the size.
struct Eviction {
  std::string_view table;
  double kept;
};

/// What is cheapest to make again goes first. A few binaries stay, so that old trials cannot crowd out all new code.
constexpr std::array<Eviction, 10> kEvictions{{{BinaryRecord::kTable, 0.25},
                                               {SourceRecord::kTable, 0.05},
                                               {Trial::kTable, 0},
                                               {Plan::kTable, 0.05},
                                               {BinaryRecord::kTable, 0},
                                               {SourceRecord::kTable, 0},
                                               {Plan::kTable, 0},
                                               {Request::kTable, 0},
                                               {DefinitionRecord::kTable, 0},
                                               {Tuning::kTable, 0}}};

}  // namespace

std::int64_t Store::bytes() {
  return (database_.integer("PRAGMA page_count") - database_.integer("PRAGMA freelist_count")) *
         database_.integer("PRAGMA page_size");
}

void Store::record_uses() {
  const std::vector<std::pair<std::string_view, std::int64_t>> rows = std::exchange(used_rows_, {});
  if (rows.empty()) return;
  transaction([&] {
    for (const auto& [table, row] : rows)
      database_.run(fmt::format("UPDATE {} SET used = ? WHERE rowid = ?", table), {std::time(nullptr), row});
  });
}

std::size_t Store::evict(std::string_view table, std::int64_t kept_bytes, std::int64_t max_bytes) {
  if (bytes() <= max_bytes) return 0;
  std::vector<std::int64_t> rows;
  database_.run(fmt::format("SELECT rowid, length(entry) FROM {} ORDER BY used DESC, rowid DESC", table), {},
                [&](const Database::Row& row) {
                  kept_bytes -= row.integer(1);
                  if (kept_bytes <= 0) rows.push_back(row.integer(0));
                });
  std::size_t count = 0;
  for (; !rows.empty() && bytes() > max_bytes; rows.pop_back(), ++count)
    database_.run(fmt::format("DELETE FROM {} WHERE rowid = ?", table), {rows.back()});
  return count;
}

std::size_t Store::prune(std::int64_t max_bytes) {
  std::size_t count = 0;
  transaction([&] {
    record_uses();
    for (const auto& [table, kept] : kEvictions)
      count += evict(table, static_cast<std::int64_t>(kept * static_cast<double>(max_bytes)), max_bytes);
    database_.run("PRAGMA incremental_vacuum");
  });
  return count;
}

std::vector<std::string> Store::check_structure() {
  std::vector<std::string> faults;
  try {
    database_.run("PRAGMA integrity_check(10)", {}, [&](const Database::Row& row) {
      if (row.bytes(0) != "ok") faults.emplace_back(row.bytes(0));
    });
    for_each_kind([&]<class Record>(const Record& /*kind*/) { find<Record>({}); });
  } catch (const DamagedDatabase& error) {
    faults.emplace_back(error.what());
  }
  return faults;
}

Store::Report Store::verify(bool removes_damage) {
  Report report{0, check_structure()};
  if (is_blank()) report.faults.push_back(path() + ": the file is empty");
  if (!report.faults.empty() && removes_damage) throw DamagedDatabase(path() + ": " + report.faults[0]);
  for_each_kind([&]<class Record>(const Record& /*kind*/) {
    std::vector<std::int64_t> damaged;
    scan(Record::kTable, Record::kFormat, std::nullopt, std::nullopt, [&](const Entry& entry) {
      ++report.entries;
      if (const auto record = opened<Record>(entry); record && is_sound(*record)) return;
      damaged.push_back(entry.row);
      report.faults.push_back(fmt::format("{}: the entry of {} is damaged", Record::kTable, entry.address.owner.hex()));
    });
    for (std::size_t i = 0; removes_damage && i < damaged.size(); ++i)
      database_.run(fmt::format("DELETE FROM {} WHERE rowid = ?", Record::kTable), {damaged[i]});
  });
  return report;
}

}  // namespace fusion_cache::store
