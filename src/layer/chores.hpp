#pragma once

// Slow work that a callback or a non-blocking call leaves for later. It is done at the program's next blocking call, or
// else by a thread of the layer's within moments, and a last time when the program starts to exit.

#include <functional>

namespace fusion_cache::layer {

/// Gives false while it must be tried again.
using Chore = std::function<bool()>;

/// An owner has one chore at a time.
void defer(const void* owner, Chore chore);
/// For a blocking call. It does nothing in a callback.
void do_chores();
/// Lets the main thread finish the chores before the driver's static objects are destroyed.
void watch_for_exit();

}  // namespace fusion_cache::layer
