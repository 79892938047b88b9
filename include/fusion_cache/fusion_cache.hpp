#pragma once

#include "fusion_cache/cache.hpp"
#include "fusion_cache/kernel.hpp"
#include "fusion_cache/layers.hpp"
#include "fusion_cache/operations.hpp"
#include "fusion_cache/tensor.hpp"
