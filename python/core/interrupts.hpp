#pragma once

#include <memory>

#include "bindings.hpp"
#include "tune/lookout.hpp"

namespace fusion_cache::python {

/// Notes which thread Python gives signals to. It needs the GIL.
void note_main_thread();
/// On that thread, Ctrl-C sets `tune::interruption` for as long as the result lives, and reaches Python after that.
std::shared_ptr<void> watch_for_interrupts();
/// After work was cancelled: raises what Python's handler raises, or else returns once the work can be done again.
void take_interrupt();

/// Runs `work` without the GIL.
template <class Work>
auto interruptibly(const Work& work) {
  for (;; take_interrupt()) {
    try {
      const nb::gil_scoped_release released;
      return work();
    } catch (const tune::Cancelled&) {
      continue;
    }
  }
}

}  // namespace fusion_cache::python
