// A key must change exactly when the driver would read other text.

#include "support/t1_kernel.hpp"

namespace fusion_cache::test {
namespace {

namespace fs = std::filesystem;

struct Including : Workspace {
  Including() {
    write("f.cl",
          "#include <lib/a.h>\n"
          "kernel void f(global float* data, local float* shared, constant float* table, float gain) {\n"
          "data[get_global_id(0)] = VALUE; }");
  }

  /// What the program sees under the layer must be what it sees without.
  void check_follows_driver(const std::string& options, const Variables& settings = {}) {
    const Words program{"foreign-program", "f.cl", options, "64,16,0"};
    Words cached{"fusion-cache", "exec", "--"};
    cached.insert(cached.end(), program.begin(), program.end());
    const auto on_new_machine = [&](const Words& command) {
      Variables variables = on_a_new_machine();
      variables.insert(settings.begin(), settings.end());
      const Ended ended = run(command, variables);
      REQUIRE(ended.status == 0);
      return ended.out;
    };
    const std::string plain = on_new_machine(program);
    CHECK(on_new_machine(cached) == plain);
    CHECK(plain != std::exchange(earlier, plain));
  }

  std::string earlier;
};

TEST_SUITE_BEGIN("includes");

TEST_CASE_FIXTURE(Including, "a header beside a link is part of the key") {
  write("store/a.h", "#include \"b.h\"\n");
  fs::create_directory(*this / "lib");
  fs::create_symlink("../store/a.h", *this / "lib/a.h");
  for (const int value : {1, 2}) {
    write("lib/b.h", fmt::format("#define VALUE {}\n", value));
    check_follows_driver("-I" + *this / "");
  }
}

TEST_CASE_FIXTURE(Including, "a header that the driver's own variable leads to is part of the key") {
  for (const int value : {1, 2}) {
    write("extra/lib/a.h", fmt::format("#define VALUE {}\n", value));
    check_follows_driver("-DA", {{"POCL_EXTRA_BUILD_FLAGS", "-I" + *this / "extra"}});
  }
}

// PoCL refuses the option, so only the key can be tested.
TEST_CASE_FIXTURE(Workspace, "a header that a driver's variable forces in is part of the key") {
  const auto key = [&](const char* text) {
    write("forced.h", text);
    return cli("devices --json", {{"AMD_OCL_BUILD_OPTIONS", "-include forced.h"}}).json();
  };
  CHECK(key("#define VALUE 1") == key("#define VALUE 1"));
  CHECK(key("#define VALUE 1") != key("#define VALUE 2"));
}

TEST_CASE_FIXTURE(Including, "an include is followed however it is spelt, or else nothing is cached") {
  int value = 0;
  for (const char* directive : {"#inc\\\nlude \"b.h\"", "/* a\n */ # /* b */ include \"b.h\"", "%:include \"b.h\"",
                                "#define NAME \"b.h\"\n#include NAME"}) {
    write("lib/a.h", std::string(directive) + "\n");
    for (int round = 0; round < 2; ++round) {
      write("lib/b.h", fmt::format("#define VALUE {}\n", ++value));
      check_follows_driver("-I" + *this / "");
    }
  }
}

TEST_CASE_FIXTURE(T1Kernel, "a header may include itself") {
  write("again.h",
        "#if !defined(ONCE)\n#define ONCE\n#include \"again.h\"\n#elif !defined(TWICE)\n#define TWICE\n"
        "#include \"again.h\"\n#endif\ny[i] += x[i];\n");
  describe("y[i] = 0;\n#include \"again.h\"", {1});
  CHECK(result(5) == 15);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
