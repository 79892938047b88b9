#include "contents.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "frontend/definitions.hpp"
#include "store/names.hpp"

namespace fusion_cache::cli {

void require_existing(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    refuse("there is no cache at {}", path);
}

std::unique_ptr<store::Store> open_existing(const std::string& path) {
  require_existing(path);
  return std::make_unique<store::Store>(path, store::Store::Access::Read);
}

void warn_of_damage(const store::Store& store) {
  if (store.damaged() > 0) print_warning(store::damage_warning(store.path(), store.damaged()));
}

void warn_of_ambiguous_names(store::Store& store) {
  for (const auto& [name, ids] : store::ambiguous_names(store)) {
    print_warning(fmt::format(
        "{} fusions are named '{}', so a program cannot find one by that name; warm the one that you mean again",
        ids.size(), name));
  }
}

Contents::Contents(store::Store& store) {
  store.each<store::DefinitionRecord>({}, [&](const store::DefinitionRecord& record) {
    const auto definition = frontend::decode_definition(record.body);
    Fusion& fusion = fusions.emplace_back(
        Fusion{record.id, record.name, frontend::text_of(*definition), definition->signature().dimensions,
               store.list<store::Request>(record.id), store.list<store::Plan>(record.id)});
    std::ranges::sort(fusion.plans, {}, [](const store::Plan& plan) {
      return std::tuple(plan.device, plan.variant.general(), !plan.variant.dense, plan.variant.is_general(),
                        plan.variant);
    });
  });
  std::ranges::stable_sort(fusions, {}, &Fusion::name);
  store.each<store::Tuning>({}, [&](const store::Tuning& tuning) { searches[tuning.address().key].tuning = tuning; });
  store.each<store::Trial>({}, [&](const store::Trial& trial) { searches[trial.tuning].trials.push_back(trial); });
  for (auto& [key, search] : searches) std::ranges::stable_sort(search.trials, {}, &store::Trial::order);
  warn_of_damage(store);
}

std::vector<const Contents::Search*> Contents::tuned() const {
  std::vector<const Search*> finished;
  for (const auto& [key, search] : searches) {
    if (search.tuning) finished.push_back(&search);
  }
  std::ranges::stable_sort(finished, {},
                           [](const Search* search) { return std::tie(search->tuning->name, search->tuning->device); });
  return finished;
}

const store::Tuning* Contents::tuning_of(const store::PlanStep& step) const {
  const auto found = searches.find(step.tuning);
  return found != searches.end() && found->second.tuning && found->second.tuning->config == step.config
             ? &*found->second.tuning
             : nullptr;
}

Json Contents::fusion_json(const Fusion& fusion, store::Store* store) const {
  const auto step_json = [&](const store::PlanStep& step) {
    Json json{{"kernel", step.kernel.hex()},
              {"config", config_json(step.config)},
              {"launches", step.schedule.launches.size()},
              {"tuned", tuning_of(step) != nullptr}};
    if (store != nullptr) json["source"] = source_text(*store, step.source);
    return json;
  };
  const auto substitute_json = [&](const store::Substitute& substitute) {
    Json json = step_json(substitute.step);
    json["first_step"] = substitute.first + 1;
    json["last_step"] = substitute.end;
    json["sizes"] = plan::Variant{substitute.ranges}.describe_ranges(fusion.dimensions);
    return json;
  };
  const auto plan_json = [&](const store::Plan& plan) {
    return Json{{"model", plan.device},
                {"variant", plan.variant.describe(fusion.dimensions)},
                {"time_us", microseconds(plan.time_ns)},
                {"steps", mapped(plan.steps, step_json)},
                {"choices", mapped(plan.choices, substitute_json)},
                {"runs", mapped(plan.runs, substitute_json)}};
  };
  return {
      {"name", fusion.name},
      {"id", fusion.id.hex()},
      {"text", fusion.text},
      {"dimensions", fusion.dimensions},
      {"requests", mapped(fusion.requests,
                          [&](const store::Request& request) { return sizes_json(fusion.dimensions, request.sizes); })},
      {"plans", mapped(fusion.plans, plan_json)}};
}

Json tuning_json(const Contents::Search& search, bool with_trials) {
  Json json = Json::object();
  if (const std::optional<store::Tuning>& tuning = search.tuning) {
    json = {{"name", tuning->name},
            {"kernel", tuning->kernel.hex()},
            {"model", tuning->device},
            {"driver", tuning->verified.driver},
            {"judge", tuning->verified.judge.name()},
            {"variant", tuning->variant.describe()},
            {"config", config_json(tuning->config)},
            {"time_us", microseconds(tuning->time_ns)},
            {"noise", tuning->noise},
            {"default_us", microseconds(tuning->default_ns)},
            {"bytes", tuning->bytes},
            {"copy_gb_per_s", tuning->bandwidth},
            {"exhaustive", tuning->is_exhaustive}};
    if (tuning->rival_ns > 0)
      json["clblast"] = {{"config", config_json(tuning->rival_config)}, {"time_us", microseconds(tuning->rival_ns)}};
  }
  json["trial_count"] = search.trials.size();
  if (!with_trials) return json;
  json["trials"] = mapped(search.trials, [](const store::Trial& trial) {
    return Json{{"config", config_json(trial.config)},
                {"outcome", name_of(trial.outcome)},
                {"detail", trial.detail},
                {"driver", trial.provenance.driver},
                {"driver_version", trial.provenance.driver_version},
                {"architecture", trial.provenance.architecture},
                {"judge", trial.provenance.judge.name()},
                {"deadline_s", trial.deadline_seconds > 0 ? Json(trial.deadline_seconds) : Json()},
                {"time_us", microseconds(trial.time_ns())}};
  });
  return json;
}

std::string source_text(store::Store& store, const Hash& source) {
  const auto record = store.find<store::SourceRecord>({source});
  return record ? record->source.text : "// The source is not stored.\n";
}

}  // namespace fusion_cache::cli
