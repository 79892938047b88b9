#pragma once

#include <filesystem>

#include "layer/capture_origin.hpp"
#include "opencl/image.hpp"

namespace fusion_cache::layer {

/// What the program last gave `clSetKernelArg`.
struct Setting {
  std::size_t size;
  std::optional<std::string> bytes;  ///< nothing for a null pointer
};

struct KernelSettings {
  std::map<cl_uint, Setting> arguments;
  bool uses_shared_memory = false;
};

/// A list is empty where the program gave a null pointer.
struct Geometry {
  std::vector<std::size_t> offset;
  std::vector<std::size_t> global;
  std::vector<std::size_t> local;
};

/// One launch's arguments, and its memory before and after. The memory is copied by commands in the program's own
/// queue, so the host never waits for a launch that may itself be waiting for the host.
struct Snapshot {
  /// A buffer or an image.
  struct Memory {
    cl_mem object;
    std::size_t bytes;
    std::optional<opencl::ImageLayout> image;
    bool may_change = false;
    opencl::Memory before = {};
    opencl::Memory after = {};
  };
  struct Argument {
    enum class Kind : std::uint8_t { Value, Local, Memory, Sampler };
    Kind kind;
    Parameter parameter;
    std::string value = {};
    std::size_t local_bytes = 0;
    std::size_t memory = 0;  ///< its place in `memories`
    program::Sampler sampler = {};
  };

  /// Refuses a launch that cannot be captured, with the reason.
  Snapshot(cl_command_queue launched_on, std::shared_ptr<const Origin> from, std::string name, Geometry sizes,
           const KernelSettings& settings);

  /// The most that its folder can take.
  [[nodiscard]] std::size_t bytes() const;
  /// Gives the events that the launch must wait for.
  std::vector<cl_event> copy_before(cl_uint count, const cl_event* wait_for);
  /// Sets `done`.
  void copy_after(cl_event launch);
  /// Once it is done. Gives the bytes written, and refuses a launch that changed nothing.
  [[nodiscard]] std::size_t save(const std::filesystem::path& folder) const;

  opencl::Queue queue;
  std::shared_ptr<const Origin> origin;
  std::string kernel;
  Geometry geometry;
  std::vector<Argument> arguments;
  std::vector<Memory> memories;
  std::vector<opencl::Event> copies;
  opencl::Event done;
};

}  // namespace fusion_cache::layer
