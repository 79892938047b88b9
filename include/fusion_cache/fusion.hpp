#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusion_cache/types.hpp"

namespace fusion_cache {

namespace detail {
struct Access;
}

/// Something to launch: fused tensor operations, or a hand-written kernel. It is immutable, cheap to copy, needs no
/// device, and may be shared between threads.
class FUSION_CACHE_API Fusion {
 public:
  struct Port {
    std::string name;
    DType type;
    std::vector<std::string> shape = {};       ///< of a tensor, such as {"B * T", "768"}
    std::optional<Scalar> default_value = {};  ///< of a scalar
  };

  [[nodiscard]] const std::string& name() const;
  /// 32 hexadecimal digits that depend on what it computes, and not on names, the host or the release. That of a
  /// hand-written kernel depends on its whole description.
  [[nodiscard]] std::string id() const;

  // Each in the order in which a launch takes them.
  [[nodiscard]] std::vector<Port> inputs() const;
  [[nodiscard]] std::vector<Port> outputs() const;
  [[nodiscard]] std::vector<Port> scalars() const;
  [[nodiscard]] const std::vector<std::string>& dimensions() const;

  /// The shape of each output, for inputs of these shapes.
  [[nodiscard]] std::vector<std::vector<std::int64_t>> output_shapes(
      const std::vector<std::vector<std::int64_t>>& input_shapes) const;

  /// As a `.fuse` function; for a hand-written kernel, its source.
  [[nodiscard]] std::string text() const;
  /// Bytes that every later release reads, on any host. A reference callback is not among them.
  [[nodiscard]] std::string serialize() const;
  static Fusion deserialize(std::string_view bytes);

 private:
  friend struct detail::Access;
  explicit Fusion(std::shared_ptr<const void> definition) : definition_(std::move(definition)) {}
  std::shared_ptr<const void> definition_;
};

/// The fusions in text of the `.fuse` language, in order. Errors cite `file_name`.
FUSION_CACHE_API std::vector<Fusion> parse_fusions(std::string_view text, const std::string& file_name = "<text>");

/// The fusions of a `.fuse` file, or the kernel of a T1 `.json` file.
FUSION_CACHE_API std::vector<Fusion> load_fusions(const std::filesystem::path& file);
FUSION_CACHE_API Fusion load_fusion(const std::filesystem::path& file, std::string_view name);

}  // namespace fusion_cache
