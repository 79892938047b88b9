#include "contents.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "formats/definition.hpp"

namespace fusion_cache::cli {

void require_existing(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    refuse("there is no cache at {}", path);
}

std::unique_ptr<store::Store> open_existing(const std::string& path) {
  require_existing(path);
  return std::make_unique<store::Store>(path, store::Store::Access::Read);
}

Contents::Contents(store::Store& store) {
  store.each<store::DefinitionRecord>({}, [&](const store::DefinitionRecord& record) {
    const formats::Definition definition = formats::Definition::decoded(record.body);
    Fusion& fusion =
        fusions.emplace_back(Fusion{record.id, record.name, definition.text(), definition.signature().dimensions,
                                    store.list<store::Request>(record.id), store.list<store::Plan>(record.id)});
    std::ranges::sort(fusion.plans, {}, [](const store::Plan& plan) {
      return std::tuple(plan.device, plan.variant.general(), !plan.variant.dense, plan.variant);
    });
  });
  std::ranges::stable_sort(fusions, {}, &Fusion::name);
  store.each<store::Tuning>({}, [&](const store::Tuning& tuning) { searches[tuning.address().key].tuning = tuning; });
  store.each<store::Trial>({}, [&](const store::Trial& trial) { searches[trial.tuning].trials.push_back(trial); });
  for (auto& [key, search] : searches) std::ranges::stable_sort(search.trials, {}, &store::Trial::order);
  if (store.damaged() > 0)
    print_warning(fmt::format("{}: ignoring {}", store.path(), counted(store.damaged(), "damaged record")));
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

const store::Tuning* Contents::tuning_of(const store::Step& step) const {
  const auto found = searches.find(step.tuning);
  return found != searches.end() && found->second.tuning && found->second.tuning->config == step.config
             ? &*found->second.tuning
             : nullptr;
}

Json Contents::fusion_json(const Fusion& fusion, store::Store* store) const {
  const auto step_json = [&](const store::Step& step) {
    Json json{{"kernel", step.kernel.hex()},
              {"config", step.config},
              {"launches", step.schedule.launches.size()},
              {"tuned", tuning_of(step) != nullptr}};
    if (store != nullptr) json["source"] = source_text(*store, step.source);
    return json;
  };
  const auto plan_json = [&](const store::Plan& plan) {
    return Json{{"device", plan.device},
                {"variant", plan.variant.describe(fusion.dimensions)},
                {"time_us", plan.time_ns / 1e3},
                {"steps", mapped(plan.steps, step_json)}};
  };
  return {{"name", fusion.name},
          {"id", fusion.id.hex()},
          {"text", fusion.text},
          {"dimensions", fusion.dimensions},
          {"requests", mapped(fusion.requests, [](const store::Request& request) { return request.sizes; })},
          {"plans", mapped(fusion.plans, plan_json)}};
}

Json config_json(const std::string& config) {
  Json json = Json::object();
  for (const auto& [name, value] : search::settings_of(config)) {
    json[name] = value;
    if (const auto real = parse_number<double>(value); real && std::isfinite(*real)) json[name] = *real;
    if (const auto whole = parse_number<std::int64_t>(value)) json[name] = *whole;
  }
  return json;
}

Json tuning_json(const Contents::Search& search, bool with_trials) {
  Json json = Json::object();
  if (const std::optional<store::Tuning>& tuning = search.tuning) {
    json = {{"name", tuning->name},
            {"kernel", tuning->kernel.hex()},
            {"device", tuning->device},
            {"driver", tuning->driver},
            {"variant", tuning->variant.describe()},
            {"config", config_json(tuning->config)},
            {"time_us", tuning->time_ns / 1e3},
            {"noise", tuning->noise},
            {"default_us", tuning->default_ns / 1e3},
            {"bytes", tuning->bytes},
            {"copy_gb_per_s", tuning->bandwidth},
            {"exhaustive", tuning->is_exhaustive}};
    if (tuning->rival_ns > 0)
      json["clblast"] = {{"config", config_json(tuning->rival_config)}, {"time_us", tuning->rival_ns / 1e3}};
  }
  json["trial_count"] = search.trials.size();
  if (!with_trials) return json;
  json["trials"] = mapped(search.trials, [](const store::Trial& trial) {
    return Json{{"config", config_json(trial.config)},
                {"outcome", name_of(trial.outcome)},
                {"detail", trial.detail},
                {"time_us", trial.time_ns() / 1e3}};
  });
  return json;
}

std::string source_text(store::Store& store, const Hash& source) {
  const auto record = store.find<store::SourceRecord>({source});
  return record ? record->source.text : "// The source is not stored.\n";
}

}  // namespace fusion_cache::cli
