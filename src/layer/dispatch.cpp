#include "layer/dispatch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "layer/journal.hpp"
#include "store/catalog.hpp"

namespace fusion_cache::layer {
namespace {

bool is_part_of(cl_device_id part, cl_device_id whole) {
  while (part != nullptr && part != whole) {
    if (next.clGetDeviceInfo(part, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id), &part, nullptr) != CL_SUCCESS)
      return false;
  }
  return part != nullptr;
}

}  // namespace

void append_to(const std::string& path, std::string_view lines) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  [[maybe_unused]] const ssize_t written = write(file, lines.data(), lines.size());
  close(file);
}

void note(std::string_view event, std::string_view reason) {
  append_to(environment(kJournalVariable), fmt::format("{}\t{}\n", event, reason));
}

void warn(std::string_view message) { store::print_warning(message); }

cl_int Reply::bytes(std::string_view answer) const {
  if (value != nullptr && room < answer.size()) return CL_INVALID_VALUE;
  if (value != nullptr) answer.copy(static_cast<char*>(value), answer.size());
  if (size != nullptr) *size = answer.size();
  return CL_SUCCESS;
}

bool are_related(cl_device_id one, cl_device_id other) { return is_part_of(one, other) || is_part_of(other, one); }

bool has_ended(const opencl::Event& event) {
  return opencl::info<cl_int>(clGetEventInfo, event.get(), cl_event_info{CL_EVENT_COMMAND_EXECUTION_STATUS}) <=
         CL_COMPLETE;
}

}  // namespace fusion_cache::layer
