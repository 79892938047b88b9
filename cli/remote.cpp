// keygen, push and pull.

#include "base/collections.hpp"
#include "base/text.hpp"
#include "contents.hpp"
#include "definition/stand_in.hpp"
#include "remote/crypto.hpp"
#include "remote/keys.hpp"
#include "remote/push.hpp"
#include "runtime/fetch.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {
namespace {

std::set<Hash> ids_in(const std::vector<std::string>& files, const Arguments& arguments) {
  std::set<Hash> ids;
  for (const definition::SharedDefinition& definition : select_definitions(files, arguments)) {
    ids.insert(definition->id());
    if (definition->with_names) ids.insert(definition->with_names->definition->id());
    if (definition->stand_in && definition->stand_in->general) ids.insert(definition->stand_in->general->id());
  }
  return ids;
}

}  // namespace

int keygen_command(const Arguments& arguments) {
  const std::string& path = arguments.subject;
  const std::string line = remote::write_new_keys(path);
  arguments.json ? print_json({{"secret_file", path}, {"public_file", path + ".pub"}, {"public_key", line}})
                 : fmt::print("Wrote {0}, which signs and must stay secret, and {0}.pub:\n{1}\n", path, line);
  return 0;
}

int push_command(const Arguments& arguments) {
  const std::string url = remote::Settings::of(arguments.remote, {}).url;
  if (url.empty()) refuse("push needs a URL, as in: fusion-cache push https://example.com/kernels --key team");
  const std::string secret = remote::read_secret_key(arguments.key);
  const auto cache = open_existing(required_cache_path(arguments));
  const std::unique_ptr<remote::Server> server = remote::connect(url, remote::kLongPatienceSeconds);
  remote::Shelf shelf(*server, remote::public_key_of(secret), secret);
  const remote::Pushed pushed = remote::push(*cache, shelf, print_warning);
  warn_of_damage(*cache);
  if (arguments.json) {
    print_json({{"remote", server->shown()},
                {"bundles", pushed.bundles},
                {"uploaded", pushed.uploaded},
                {"bytes", pushed.bytes}});
  } else {
    fmt::print("Pushed {} to {}: {} new, with {}.\n", counted(pushed.bundles, "bundle"), server->shown(),
               pushed.uploaded, format_bytes(static_cast<double>(pushed.bytes)));
  }
  return 0;
}

int pull_command(const Arguments& arguments) {
  std::vector<std::string> files = arguments.files;
  std::optional<std::string> url = arguments.remote;
  // As for push, the URL may stand first.
  if (!url && !files.empty() && files[0].find("://") != std::string::npos) {
    url = files[0];
    files.erase(files.begin());
  }
  remote::Remote remote(remote::Settings::of(url, arguments.trust), {});
  if (!remote.is_set()) refuse("pull needs a remote; pass --remote URL, or set {}", remote::kRemoteVariable);
  if (files.empty() && !arguments.only.empty()) refuse("--only needs a file");
  const auto ids = files.empty() ? std::nullopt : std::optional(ids_in(files, arguments));
  store::Catalog catalog = store::Catalog(required_cache_path(arguments), {}, print_warning).strict();
  std::size_t count = 0;
  for (const std::vector<opencl::Device>& kind : selected_kinds(arguments)) {
    const std::size_t taken = runtime::fetch(remote, catalog, kind[0], ids, runtime::Naming::AsWarm);
    if (taken == 0)
      print_warning(fmt::format("the remote has nothing{} for {}", ids ? " of these files" : "", kind[0].name));
    count += taken;
  }
  arguments.json ? print_json({{"bundles", count}})
                 : fmt::print("Took {} into {}.\n", counted(count, "bundle"), catalog.path());
  return 0;
}

}  // namespace fusion_cache::cli
