#pragma once

#include "remote/shelf.hpp"
#include "store/backends.hpp"

namespace fusion_cache::remote {

struct Pushed {
  std::size_t bundles = 0;
  std::size_t uploaded = 0;  ///< the others were there already
  std::size_t bytes = 0;
};

/// Merges each of the cache's bundles with what the shelf has for its subject, as `import` would.
Pushed push(store::Store& cache, Shelf& shelf, const store::Warn& warn);

}  // namespace fusion_cache::remote
