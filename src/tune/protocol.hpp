#pragma once

// What the tuner and a worker process say to each other. Each command gets one reply.

#include "store/records.hpp"
#include "tune/workload.hpp"

namespace fusion_cache::tune {

inline constexpr int kWorkerSocket = 3;
inline constexpr std::uint32_t kProtocolVersion = 1;

struct Command {
  enum class Kind : std::uint8_t {
    Open,       ///< the device called `text`
    Bandwidth,  ///< times a copy
    Load,       ///< `workload`
    Build,      ///< `program` into `slot`, dropping any later slots
    Check,      ///< `slot`
    Time,       ///< `slot`, and stops after one sample above `cutoff_ns`
    Race,       ///< all slots, interleaved
    Duel,       ///< the first slot and `slot`, interleaved
    Finish,     ///< `slot` into binaries; with `verify`, they are checked and take its place
  };
  Kind kind{};
  std::uint32_t slot = 0;
  std::string text = {};
  std::optional<Workload> workload = {};
  std::optional<program::Program> program = {};
  std::vector<std::int64_t> symbols = {};
  double cutoff_ns = 0;
  bool verify = false;
  std::uint32_t version = kProtocolVersion;

  static void fields(auto& self, auto& archive) {
    archive(self.version, self.kind, self.slot, self.text, self.workload, self.program, self.symbols, self.cutoff_ns,
            self.verify);
  }
};

struct Reply {
  store::Outcome outcome = store::Outcome::Right;
  std::string detail = {};
  std::vector<std::vector<double>> samples_ns = {};  ///< for each slot that was timed
  std::vector<opencl::Binary> binaries = {};

  [[nodiscard]] bool is_right() const { return outcome == store::Outcome::Right; }
  static void fields(auto& self, auto& archive) { archive(self.outcome, self.detail, self.samples_ns, self.binaries); }
};

/// False where the other side has gone.
bool send_message(int socket, const std::string& message);
std::optional<std::string> receive_message(int socket);

/// The main function of a worker process.
int serve_as_worker();

}  // namespace fusion_cache::tune
