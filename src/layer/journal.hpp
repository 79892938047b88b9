#pragma once

// How the layer tells `fusion-cache exec` what it did: a line for each event, appended to a file.

namespace fusion_cache::layer {

inline constexpr const char* kJournalVariable = "FUSION_CACHE_JOURNAL";

// A miss and a pass are followed by a tab and the reason.
inline constexpr const char* kLoaded = "loaded";
inline constexpr const char* kHit = "hit";
inline constexpr const char* kMiss = "miss";
inline constexpr const char* kPassed = "passed";
inline constexpr const char* kNewLaunch = "new launch";

}  // namespace fusion_cache::layer
