#pragma once

#include <fmt/core.h>

#include "codegen/emit/functions.hpp"
#include "codegen/emit/kernel_spec.hpp"

namespace fusion_cache::codegen {

/// A finished kernel function, in its parts.
struct KernelText {
  struct Parameter {
    std::string type;
    std::string name;

    [[nodiscard]] std::string declaration() const { return type + " " + name; }
  };

  Launch launch;
  std::vector<Parameter> parameters = {};  ///< one for each argument of the launch
  std::vector<std::string> locals = {};    ///< such as "float sums[4]"
  std::string prologue = {};               ///< touches no memory
  std::string body = {};
  std::string hints = {};       ///< prefetches, for a step of a run to make while it waits
  std::string attributes = {};  ///< besides its group's size, each after a comma

  [[nodiscard]] std::string as_kernel() const;
};

/// The kernels after their helper functions, with the options that they need.
program::Source source_of(const std::string& title, const Functions& functions, const std::string& kernels,
                          bool uses_f64);

/// A program being generated: its helper functions and its finished kernels.
class ProgramWriter {
 public:
  ProgramWriter(const KernelSpec& spec, Functions& functions) : spec_(spec), functions_(functions) {}

  [[nodiscard]] const KernelSpec& spec() const { return spec_; }
  Functions& functions() { return functions_; }
  void use_scratch(const ir::Size& bytes) { schedule_.scratch_bytes = bytes; }
  /// Whether large inputs should pass through the device's caches without displacing anything.
  void use_streaming_loads(bool wanted) { uses_streaming_loads_ = wanted; }
  [[nodiscard]] bool uses_streaming_loads() const { return uses_streaming_loads_; }
  void use_streaming_stores(bool wanted) { uses_streaming_stores_ = wanted; }
  [[nodiscard]] bool uses_streaming_stores() const { return uses_streaming_stores_; }
  void start_with(Gemm gemm) { schedule_.gemm = std::move(gemm); }
  [[nodiscard]] bool has_scratch() const { return schedule_.scratch_bytes != 0; }
  void add_kernel(KernelText kernel);
  [[nodiscard]] const std::vector<KernelText>& kernels() const { return kernels_; }
  [[nodiscard]] Program finish(const Config& config) const;

 private:
  const KernelSpec& spec_;
  Functions& functions_;
  std::vector<KernelText> kernels_;
  Schedule schedule_;
  bool uses_streaming_loads_ = false;
  bool uses_streaming_stores_ = false;
};

/// The text of one kernel function: its lines, its blocks and its parameters.
class KernelWriter {
 public:
  /// Closes its braces when it goes out of scope.
  class Block {
   public:
    Block(KernelWriter& writer, const std::string& header);
    ~Block();
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;

   private:
    KernelWriter& writer_;
    bool is_open_;
    std::size_t remembered_;
  };

  KernelWriter(ProgramWriter& program, std::string name) : program_(program), text_{{std::move(name), {}, {}, {}}} {}

  [[nodiscard]] const KernelSpec& spec() const { return program_.spec(); }
  Functions& functions() { return program_.functions(); }
  [[nodiscard]] std::string index_type() const { return Vector{spec().index_type}.name(); }

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.body += std::string(2 * depth_, ' ') + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }
  /// A statement of one or more lines.
  void statement(const std::string& text);
  template <class... Args>
  [[nodiscard]] Block block(fmt::format_string<Args...> format, Args&&... args) {
    return {*this, fmt::format(format, std::forward<Args>(args)...)};
  }
  /// An `if` on those of the conditions that are not empty; without any, no block at all.
  [[nodiscard]] Block only_if(std::vector<std::string> conditions);
  /// A loop that the compiler unrolls, so that it can index registers.
  [[nodiscard]] Block unrolled(const std::string& counter, std::int64_t count);
  /// The same with a counter of a fresh name, which `body` is given.
  void unroll(std::string_view stem, std::int64_t count, const std::function<void(const std::string&)>& body);
  /// A loop that the compiler leaves as it is.
  template <class... Args>
  [[nodiscard]] Block rolled(fmt::format_string<Args...> format, Args&&... args) {
    line("#pragma unroll 1");
    return block(format, std::forward<Args>(args)...);
  }
  void barrier() { line("barrier(CLK_LOCAL_MEM_FENCE);"); }
  /// Adds `a * b` to the variable `sum`.
  void multiply_add(const Vector& type, const std::string& a, const std::string& b, const std::string& sum) {
    line("{} = {};", sum, functions().expand("@mad($0, $1, $2)", type, {a, b, sum}));
  }
  /// What `write` writes goes to `KernelText::hints`. It must rely on nothing in the body, nor on what it loads.
  void write_hints(const std::function<void()>& write);
  void add_attribute(const std::string& attribute) { text_.attributes += ", " + attribute; }
  /// Local memory is declared at the top of the kernel.
  void declare_local(const std::string& declaration) { text_.locals.push_back(declaration); }

  /// A name that no other in the kernel has.
  std::string fresh(std::string_view stem);
  /// Declares a constant, and gives its name.
  std::string let(const Vector& type, std::string_view stem, const std::string& expression);
  /// Declares a variable or an array, whose `rest` is such as "[4]" or " = 0", and gives its name.
  std::string declare(const Vector& type, std::string_view stem, const std::string& rest = "");
  template <class... Args>
  std::string let_word(std::string_view stem, fmt::format_string<Args...> format, Args&&... args) {
    return let({DType::U32}, stem, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  std::string let_index(std::string_view stem, fmt::format_string<Args...> format, Args&&... args) {
    return let({spec().index_type}, stem, fmt::format(format, std::forward<Args>(args)...));
  }
  /// A size as an expression of the index type. Its named dimensions become parameters.
  std::string size(const ir::Size& size);
  /// The same in 64 signed bits, whatever the index type.
  std::string signed_size(const ir::Size& size);
  [[nodiscard]] std::string tensor(std::size_t which) const;
  /// Whether the input should pass through the device's caches without displacing anything.
  [[nodiscard]] bool reads_once(std::size_t input) const {
    return program_.uses_streaming_loads() && spec().is_streamed(input);
  }
  [[nodiscard]] bool streams_stores() const { return program_.uses_streaming_stores(); }

  /// What was computed stays known until its block closes.
  [[nodiscard]] const std::string* recall(const std::string& key) const;
  const std::string& remember(const std::string& key, const std::string& name);

  /// Adds the kernel to the program, to be launched as `groups` groups of `group_size` work-items.
  void finish(const ir::Size& groups, std::int64_t group_size);

 private:
  std::string parameter_for(const ir::Size::Factor& factor);
  void add_parameter(std::string type, std::string name, Argument argument);

  ProgramWriter& program_;
  KernelText text_;
  std::vector<ir::Size> sizes_;
  std::size_t depth_ = 1;
  std::map<std::string, int, std::less<>> stems_;
  std::map<std::string, std::string> known_;
  std::vector<std::string> known_order_;
};

/// Opens the loop in which a CPU's work-item walks its share of `count` pieces of work.
KernelWriter::Block loop_over_share(KernelWriter& kernel, const std::string& piece, const ir::Size& count,
                                    std::int64_t tasks);

/// How many work-items a CPU gets for `work` elements. It is constant, so that PoCL compiles for one size of grid.
std::int64_t cpu_tasks(std::int64_t work, std::int64_t most);

}  // namespace fusion_cache::codegen
