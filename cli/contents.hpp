#pragma once

#include "output.hpp"
#include "store/store.hpp"

namespace fusion_cache::cli {

/// Refuses a cache that is missing.
void require_existing(const std::string& path);
/// Opens a cache that a command only reads. Refuses one that is missing.
std::unique_ptr<store::Store> open_existing(const std::string& path);

void warn_of_damage(const store::Store& store);
void warn_of_ambiguous_names(store::Store& store);

/// What a cache holds, arranged for people: everything but sources and machine code.
struct Contents {
  struct Fusion {
    Hash id;
    std::string name;
    std::string text = {};
    std::vector<std::string> dimensions = {};
    std::vector<store::Request> requests = {};
    std::vector<store::Plan> plans = {};
  };

  /// A kernel's search. An interrupted one has trials and no tuning.
  struct Search {
    std::optional<store::Tuning> tuning;
    std::vector<store::Trial> trials;  ///< in the order in which they ran
  };

  explicit Contents(store::Store& store);

  std::vector<Fusion> fusions;  ///< by name
  std::map<Hash, Search> searches;

  /// The finished searches, by name.
  [[nodiscard]] std::vector<const Search*> tuned() const;
  [[nodiscard]] const store::Tuning* tuning_of(const store::PlanStep& step) const;
  /// With `store`, each step has its source.
  [[nodiscard]] Json fusion_json(const Fusion& fusion, store::Store* store) const;
};

Json tuning_json(const Contents::Search& search, bool with_trials);

std::string source_text(store::Store& store, const Hash& source);

}  // namespace fusion_cache::cli
