#include "interrupts.hpp"

#include <pthread.h>

#include <csignal>

namespace fusion_cache::python {
namespace {

std::atomic<unsigned long> main_thread = 0;
// Only that thread uses these two.
bool is_watching = false;
struct sigaction earlier_action {};

/// It cannot call the earlier handler: LLVM's, which PoCL installs, raises the signal again.
void on_interrupt(int /*signal*/) { tune::interruption() = true; }

void stop_watching(void* /*token*/) {
  sigaction(SIGINT, &earlier_action, nullptr);
  is_watching = false;
  if (tune::interruption().exchange(false)) static_cast<void>(raise(SIGINT));
}

}  // namespace

void note_main_thread() {
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
}

std::shared_ptr<void> watch_for_interrupts() {
  if (pthread_self() != main_thread || is_watching || sigaction(SIGINT, nullptr, &earlier_action) != 0 ||
      earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN)
    return nullptr;
  struct sigaction ours {};
  ours.sa_handler = on_interrupt;
  ours.sa_flags = SA_RESTART;
  is_watching = true;
  sigaction(SIGINT, &ours, nullptr);
  return {&is_watching, stop_watching};
}

void take_interrupt() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  // Ctrl-C was meant for the main thread, which ends its own work first.
  const nb::gil_scoped_release released;
  while (tune::interruption()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace fusion_cache::python
