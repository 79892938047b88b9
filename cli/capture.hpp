#pragma once

#include "base/system.hpp"
#include "output.hpp"

namespace fusion_cache::cli {

/// The side of `exec --capture` that chooses among the launches that the layer has staged.
class Capture {
 public:
  explicit Capture(const std::filesystem::path& folder);

  [[nodiscard]] std::string staging() const { return std::filesystem::absolute(staging_.path()); }
  /// Once the program has ended: moves its costliest launches into new folders.
  void collect();
  [[nodiscard]] Json report() const;
  [[nodiscard]] std::string summary() const;

 private:
  /// The launches of one kernel with one geometry.
  struct Launches {
    std::string kernel;
    std::vector<std::size_t> global;
    std::vector<std::size_t> local;
    std::size_t count = 0;
    double ns = 0;
    std::filesystem::path folder;
    std::uintmax_t bytes = 0;
    std::string reason = "had not ended when the program did";
  };

  [[nodiscard]] std::vector<Launches> read_log() const;
  void move_out(Launches& launches) const;

  std::filesystem::path folder_;
  TemporaryFolder staging_;
  std::vector<Launches> saved_;
  std::vector<Launches> left_out_;
};

}  // namespace fusion_cache::cli
