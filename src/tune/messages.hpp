#pragma once

// What the tuner and a worker process say to each other. Each command gets one reply.

#include "build/runner.hpp"

namespace fusion_cache::tune {

inline constexpr int kWorkerSocket = 3;
/// Opens each command.
inline constexpr std::uint32_t kProtocolVersion = 4;

using build::Command;
using build::Reply;

/// What must be the same in both processes, for one to use what the other compiles.
inline std::string identity_of(const opencl::Device& device) {
  return device.name + device.driver + device.architecture;
}

/// False where the other side has gone.
bool send_message(int socket, const std::string& message);
std::optional<std::string> receive_message(int socket);

/// Takes a worker's commands, in a context of its own.
std::unique_ptr<build::Runner> timing_runner(const opencl::Device& device);

/// The main function of a worker process.
int serve_as_worker();

}  // namespace fusion_cache::tune
