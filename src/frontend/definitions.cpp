#include "frontend/definitions.hpp"

#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "definition/stand_in.hpp"
#include "frontend/fuse/file.hpp"
#include "frontend/kernel/template.hpp"
#include "frontend/python/source_text.hpp"
#include "frontend/t1/reader.hpp"

namespace fusion_cache::frontend {
namespace {

definition::SharedTemplate parsed_kernel(OwnKernel kernel) { return std::make_shared<ParsedKernel>(std::move(kernel)); }

}  // namespace

std::vector<SharedDefinition> parse_definitions(std::string_view fuse_text, const std::string& file_name) {
  std::vector<SharedDefinition> definitions;
  for (FuseDefinition& parsed : parse_fuse(fuse_text, file_name)) {
    auto definition = std::make_shared<Definition>(std::move(parsed.fusion));
    definition->warm_lines = std::move(parsed.warm_lines);
    if (parsed.exact) {
      definition->stand_in = std::make_shared<const definition::StandIn>(definition::StandIn{
          std::move(parsed.assumed), definition::named_apart(std::move(*parsed.exact), definition::kGeneralDetail)});
    }
    definitions.push_back(std::move(definition));
  }
  return definitions;
}

std::vector<SharedDefinition> read_definitions(const std::string& path) {
  const std::string text = read_file(path, SourceText::kMaxBytes);
  if (!lowercase(path).ends_with(".json")) return parse_definitions(text, path);
  try {
    auto kernel = std::make_shared<Definition>(parse_t1(text, std::filesystem::path(path).parent_path()));
    for (std::string& remark : kernel->remarks) remark = fmt::format("{}: {}", path, remark);
    return {kernel};
  } catch (const Error& error) {
    refuse("{}: {}", path, error.what());
  }
}

SharedDefinition decode_definition(std::string_view bytes) {
  return std::make_shared<const Definition>(Definition::decoded(bytes, parsed_kernel));
}

std::string text_of(const Definition& definition) {
  const ir::NamedDescriptor* fusion = definition.fusion();
  return fusion != nullptr ? print_fuse(fusion->descriptor, fusion->names)
                           : definition.own_kernel()->description.entry.source.text;
}

}  // namespace fusion_cache::frontend
