// A remote cache on a real nginx: as it should work, and with a server that is down, slow or lying.

#include "base/collections.hpp"
#include "base/text.hpp"
#include "remote/keys.hpp"
#include "store/store.hpp"
#include "support/servers.hpp"

namespace fusion_cache::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTwice = "def twice(x: f32[64]): return x * 2\n";
constexpr const char* kThrice = "def thrice(x: f32[64]): return x * 3\n";

struct Fleet : Workspace {
  /// What a machine with an empty cache makes of `twice`.
  struct Start {
    double result = 0;
    Stats stats;
    Words warnings;
  };

  Fleet() {
    setenv("no_proxy", "127.0.0.1", 1);
    write("twice.fuse", kTwice);
    write("thrice.fuse", kThrice);
    json("keygen team");
  }

  void publish(const Nginx& server, const std::string& files, const std::string& key = "team") {
    json(fmt::format("warm {} --no-tune --cache {}.db", files, key));
    json(fmt::format("push {} --key {} --cache {}.db", server.writers_url(), key, key));
  }

  /// Pushes, under the key `forger`, a `twice` that has the code of `thrice`.
  void publish_forgery(const Nginx& server) {
    json("keygen forger");
    json("warm thrice.fuse --no-tune --cache forger.db");
    {
      store::Store forged(*this / "forger.db", store::Access::Write);
      for (store::Plan plan : forged.list<store::Plan>()) {
        forged.erase<store::Plan>(plan.fusion);
        plan.fusion = definition_of(kTwice)->id();
        forged.put(plan);
      }
    }
    json(fmt::format("push {} --key forger --cache forger.db", server.writers_url()));
  }

  Start start_from(const std::string& url, const Words& keys = {"team.pub"}) {
    Start start;
    Cache machine(queue().get(), {.path = "",
                                  .log = [&](std::string_view text) { start.warnings.emplace_back(text); },
                                  .remote = url,
                                  .trust = mapped(keys, [&](const std::string& key) { return *this / key; })});
    start.result = compute(fusion_of(kTwice), {{{64}, {1}}}, machine).at(0).at(0);
    // A remote that has failed is not asked again, and gives no second warning.
    machine.preload({fusion_of(kThrice)});
    start.stats = machine.stats();
    return start;
  }

  void check_does_without(const std::string& url, const std::string& cause, const Words& keys = {"team.pub"}) {
    INFO(cause);
    const Start start = start_from(url, keys);
    CHECK(start.result == 2);
    CHECK(start.stats.compiles > 0);
    REQUIRE(start.warnings.size() == 1);
    CHECK(start.warnings[0].c_str() == doctest::Contains(cause.c_str()));
  }

  [[nodiscard]] std::string prefix(const std::string& key) const {
    return fmt::format("kernels/v1-{}-",
                       hex_of(remote::read_public_keys({*this / (key + ".pub")}).at(0)).substr(0, 16));
  }

  /// The paths of a key's objects whose names start so.
  [[nodiscard]] Words objects(const std::string& start, const std::string& key = "team") const {
    Words paths;
    for (const fs::directory_entry& entry : fs::directory_iterator(*this / "kernels")) {
      const std::string path = "kernels/" + entry.path().filename().string();
      if (path.starts_with(prefix(key) + start)) paths.push_back(path);
    }
    return paths;
  }

  [[nodiscard]] std::ptrdiff_t requests() const { return std::ranges::count(read("access.log"), '\n'); }
};

TEST_SUITE_BEGIN("remote cache");

TEST_CASE_FIXTURE(Fleet, "a new machine starts a model from a remote in two requests, and keeps it") {
  const Nginx server(*this);
  write("model.onnx", read_file(PROJECT_FOLDER "/tests/compatibility/model.onnx", 1'000'000));
  publish(server, "model.onnx --dim tokens=7");
  const std::string run = "run model.onnx --dim tokens=7 --json --on-miss fail --output-dir ";
  REQUIRE(cli(run + "there --cache team.db").json()["results"][0]["kernels"] > 2);

  const std::ptrdiff_t before = requests();
  const Ended first = cli(run + "here --trust team.pub --remote " + server.url(), on_a_new_machine());
  CHECK(first.json()["stats"]["misses"].empty());
  CHECK(!first.compiled());
  CHECK(read("here/y.npy") == read("there/y.npy"));
  CHECK(!cli(run + "again --trust team.pub --remote " + server.url(), on_a_new_machine()).compiled());
  CHECK(read("again/y.npy") == read("there/y.npy"));
  CHECK(requests() == before + 2);
  CHECK(json("verify")["damaged"] == 0);
}

TEST_CASE_FIXTURE(Fleet, "an unchanged program starts from a remote, which never sees its source") {
  const Nginx server(*this);
  write("f.cl",
        "kernel void f(global float* d, local float* s, constant float* t, float g) { d[get_global_id(0)] *= g; }");
  const Words program{"--", "foreign-program", "f.cl", "", "64,16,0"};
  const auto exec = [&](Words command) {
    command.insert(command.begin(), {"fusion-cache", "exec"});
    append(command, program);
    return run(command, on_a_new_machine());
  };
  const Ended ci = exec({"--cache", "ci.db"});
  REQUIRE(ci.compiled());
  CHECK(json("push " + server.writers_url() + " --key team --cache ci.db")["uploaded"] == 1);
  const Ended user = exec({"--remote", server.url(), "--trust", "team.pub"});
  CHECK(!user.compiled());
  CHECK(user.out == ci.out);
  CHECK(store::Store(*this / "cache.db", store::Access::Read).list<store::SourceRecord>().empty());
}

TEST_CASE_FIXTURE(Fleet, "pull and warm take from a remote, and a second push uploads nothing") {
  const Nginx server(*this);
  publish(server, "twice.fuse thrice.fuse");
  CHECK(json("push " + server.writers_url() + " --key team --cache team.db")["uploaded"] == 0);
  const Variables settings{{"FUSION_CACHE_REMOTE", server.url()}, {"FUSION_CACHE_TRUST", read("team.pub")}};
  CHECK(cli("pull twice.fuse --json", settings).json()["bundles"] == 1);
  CHECK(cli("run twice.fuse --on-miss fail").status == 0);
  CHECK(cli("run thrice.fuse --on-miss fail").status == 1);
  CHECK(json("pull " + server.url() + " --trust team.pub --cache all.db")["bundles"] == 2);
  CHECK(Cache(queue().get(), {.path = *this / "all.db"}).find("thrice").id() == fusion_of(kThrice).id());
  CHECK(cli("warm thrice.fuse --no-tune --json --cache warmed.db", settings).json()["stats"]["compiles"] == 0);

  const Ended refused = cli("push " + server.url() + " --key team --cache team.db");
  CHECK(refused.status == 1);
  CHECK(refused.says("status 401"));
  CHECK(cli("pull " + server.url("nothing") + " --trust team.pub").status == 1);
}

TEST_CASE_FIXTURE(Fleet, "pushes at the same time lose nothing, even of one fusion") {
  const Nginx server(*this);
  write("rows.fuse", "def rows(x: f32[N]): return -x");
  const Words sizes{"1", "2", "4", "8"};
  for (const std::string& size : sizes) json(fmt::format("run rows.fuse --dim N={0} --cache {0}.db", size));
  for (const Process& push : mapped(sizes, [&](const std::string& size) {
         return start({"fusion-cache", "push", server.writers_url(), "--key", "team", "--cache", size + ".db"});
       }))
    CHECK(push.wait().status == 0);
  CHECK(json("run rows.fuse --dim N=[1,2,4,8] --on-miss fail --trust team.pub --remote " + server.url())["results"]
            .size() == 4);
  json("push " + server.writers_url() + " --key team --cache 1.db");
  CHECK(json("pull " + server.url() + " --trust team.pub --cache later.db")["bundles"] == 1);
  CHECK(cli("run rows.fuse --dim N=[1,2,4,8] --on-miss fail --cache later.db").status == 0);
}

TEST_CASE_FIXTURE(Fleet, "only what a trusted key signed under that very name is loaded") {
  const Nginx server(*this);
  publish_forgery(server);
  REQUIRE(start_from(server.url(), {"forger.pub"}).result == 3);
  check_does_without(server.url(), "nothing that a trusted key has signed");
  check_does_without(server.url(), "no key is trusted", {});

  publish(server, "twice.fuse");
  const std::string index = prefix("team") + "index";
  const std::string bundle = objects("bundle").at(0);
  const auto check_replaced = [&](const std::string& path, const std::string& bytes, const std::string& cause) {
    const std::string sound = read(path);
    write(path, bytes);
    check_does_without(server.url(), cause);
    write(path, sound);
  };
  check_replaced(index, read(prefix("forger") + "index"), "signature");
  check_replaced(bundle, read(objects("bundle", "forger").at(0)), "signature");
  std::string flipped = read(bundle);
  flipped[flipped.size() / 2] ^= 1;
  check_replaced(bundle, flipped, "signature");
  check_replaced(bundle, read(bundle).substr(0, 30), "signature");
  check_replaced(bundle, read(bundle) + std::string(1'000'000, 0), "the reply is longer than");
  // These have the very same bytes after their signatures.
  check_replaced(index, read(index + "-1"), "signature");
  fs::remove(*this / bundle);
  check_does_without(server.url(), "missing");

  // The next push mends it.
  CHECK(json("push " + server.writers_url() + " --key team --cache team.db")["uploaded"] == 1);
  const Start start = start_from(server.url());
  CHECK(start.result == 2);
  CHECK(start.stats.compiles == 0);
  CHECK(start.warnings.empty());
}

TEST_CASE_FIXTURE(Fleet, "a remote that is down, slow or wrong costs one warning and a compile") {
  const Nginx server(*this, R"(location /403/ { return 403; }
                               location /500/ { return 500; }
                               location /loop/ { return 302 $uri; }
                               location /file/ { return 302 file://$realpath_root/large; }
                               location /slow/ { limit_rate 1k; try_files /large =404; })");
  write("large", std::string(1'000'000, 0));
  check_does_without(server.url("403"), "status 403");
  check_does_without(server.url("500"), "status 500");
  CHECK(requests() == 2);
  check_does_without(server.url("loop"), "redirects");
  check_does_without(server.url("file"), "\"file\"");
  check_does_without(server.url("slow"), "too slow");
  check_does_without(RawServer().url(), "too slow");
  check_does_without(RawServer("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\ncut").url(), "996 bytes");
  const std::string closed = RawServer().url();
  check_does_without(closed, "connect");
  check_does_without("ftp://127.0.0.1/kernels", "must be an http://, https:// or s3:// URL");
}

TEST_CASE_FIXTURE(Fleet, "a lost bundle costs only its own fusion") {
  const Nginx server(*this);
  publish(server, "twice.fuse");
  fs::remove(*this / objects("bundle").at(0));
  json("warm thrice.fuse --no-tune --cache other.db");
  json("push " + server.writers_url() + " --key team --cache other.db");
  const Start start = start_from(server.url());
  CHECK(start.result == 2);
  CHECK(start.stats.loads > 0);
  CHECK(start.warnings.size() == 1);
  CHECK(cli("pull " + server.url() + " --trust team.pub").status == 1);
  CHECK(cli("run thrice.fuse --on-miss fail").status == 0);
}

TEST_CASE_FIXTURE(Fleet, "a list of misses changes no name or default on the remote") {
  const Nginx server(*this);
  const auto version = [&](const std::string& gain, const std::string& result) {
    return write("scale.fuse", fmt::format("def scale(x: f32[N], gain: f32 = {}): return {}", gain, result));
  };
  for (const std::string result : {"x * gain + 5", "x * gain + 1"}) {
    version("1", result);
    json("warm scale.fuse --dim N=1 --no-tune --cache ci.db");
    json("push " + server.writers_url() + " --key team --cache ci.db");
    fs::remove(*this / "ci.db");
  }
  // The latest version with another default, the one before it, and a stranger.
  for (const std::string result : {"x * gain + 1", "x * gain + 5", "x - gain"}) {
    version("666", result);
    cli("run scale.fuse --dim N=2 --on-miss fail --cache user.db");
  }
  json("export user.misses --cache user.db");
  const std::string remote = " --trust team.pub --remote " + server.writers_url();
  CHECK(json("warm user.misses --no-tune --cache ci.db" + remote)["results"].size() == 3);
  json("push " + server.writers_url() + " --key team --cache ci.db");
  CHECK(json("pull" + remote)["bundles"] == 3);
  Cache machine(queue().get(), {.path = *this / "cache.db", .on_miss = OnMiss::Fail});
  CHECK(compute(machine.find("scale"), {{{2}, {1}}}, machine).at(0) == Numbers{2, 2});
  const Fusion stranger = load_fusions(*this / "scale.fuse").at(0);
  CHECK(compute(stranger, {{{2}, {1}}}, machine, {1}).at(0) == Numbers{0, 0});
  CHECK_REFUSED(machine.find(stranger.id()), "no fusion");
}

TEST_CASE_FIXTURE(Fleet, "closing a cache breaks off the transfer that its threads are in") {
  const Nginx server(*this, "location /slow/ { limit_rate 500k; try_files /large =404; }");
  write("large", std::string(15'000'000, 0));
  Words warnings;
  {
    Cache machine(queue().get(), {.path = "",
                                  .log = [&](std::string_view text) { warnings.emplace_back(text); },
                                  .remote = server.url("slow"),
                                  .trust = {*this / "team.pub"}});
    machine.preload_in_background({fusion_of(kTwice)});
    CHECK(!machine.wait_for_background(std::chrono::milliseconds(500)));
  }
  // The whole of it would have failed its signature check.
  CHECK(warnings == Words{});
  REQUIRE(eventually([&] { return requests() == 1; }));
  CHECK(read("access.log").find(" 15000000 ") == std::string::npos);
}

TEST_CASE_FIXTURE(Fleet, "a key is changed by trusting both for a while") {
  const Nginx server(*this);
  publish(server, "twice.fuse");
  json("keygen next");
  write("both.pub", "\xEF\xBB\xBF# Until all have the next one.\r\n" + read("next.pub") + "\r\n  " + read("team.pub"));
  CHECK(start_from(server.url(), {"both.pub"}).stats.compiles == 0);
  json("pull " + server.url() + " --trust team.pub --device all");
  json("push " + server.writers_url() + " --key next");
  CHECK(start_from(server.url(), {"next.pub"}).stats.compiles == 0);
}

TEST_CASE_FIXTURE(Fleet, "HTTPS checks the certificate, and no credential reaches a log or a cache") {
  const Nginx server(*this, R"(location /private/ {
      if ($http_authorization != "Bearer hidden-token") { return 403; }
      alias kernels/;
    })",
                     true);
  json("warm twice.fuse --no-tune --cache team.db");
  Variables settings{{"SSL_CERT_FILE", *this / "server.pem"}};
  const std::string url = server.writers_url() + "?signature=hidden-query";
  const std::string run = "run twice.fuse --on-miss fail --trust team.pub --remote ";
  std::vector<Ended> all{cli("push " + url + " --key team --cache team.db", settings), cli(run + url),
                         cli(run + server.url("private"), settings),
                         cli(run + replace_all(url, "open-", "open/"), settings)};
  settings["FUSION_CACHE_TOKEN"] = "hidden-token";
  all.push_back(cli(run + server.url("private"), settings));
  CHECK(mapped(all, [](const Ended& ended) { return ended.status; }) == std::vector{0, 1, 1, 1, 0});
  CHECK(all[1].says("certificate"));
  all.push_back(cli("run twice.fuse --json " + url));
  all.push_back(cli("push " + url + " " + url + " --key team --json"));
  all.push_back(cli("pull " + url + " --trust team.pub",
                    {{"https_proxy", "socks9://me:hidden@127.0.0.1:1"}, {"no_proxy", ""}, {"NO_PROXY", ""}}));
  CHECK(all.back().status == 1);
  all.push_back({0, read("cache.db"), read("team.db")});
  for (const Ended& ended : all) CHECK_MESSAGE((!ended.says("sesame") && !ended.says("hidden")), ended.err);
}

TEST_CASE_FIXTURE(Fleet, "a key is never overwritten or repeated, and a wrong one is named") {
  const std::string secret(trimmed(read("team")));
  CHECK(fs::status(*this / "team").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(cli("keygen team").status == 2);
  CHECK(trimmed(read("team")) == secret);
  CHECK(remote::read_secret_key(secret) == remote::read_secret_key(*this / "team"));
  CHECK_REFUSED(remote::read_secret_key(*this / "team.pub"), "public key, which cannot sign");
  CHECK_REFUSED(remote::read_public_keys({*this / "team"}), "team:1: this is a secret key");
  CHECK_REFUSED(remote::read_public_keys({write("short.pub", "\n" + read("team.pub").substr(0, 50))}), "short.pub:2");
  for (const std::string& given : {secret + "0", secret.substr(1), secret.substr(secret.size() - 64)}) {
    const Ended refused = cli("push http://127.0.0.1:1 --key " + given);
    CHECK(refused.status == 2);
    CHECK(!refused.says(secret.substr(30, 16)));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
