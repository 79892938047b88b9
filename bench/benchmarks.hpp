#pragma once

// The parts of the benchmarks that need the library or OpenCL. The scripts beside them compare and tabulate.

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

#include "opencl/queue.hpp"

namespace fusion_cache::bench {

using Json = nlohmann::ordered_json;

/// The host's time for `work`. On a CPU its launches wait behind an event, so that they do not compete with it.
double host_nanoseconds(const opencl::Queue& queue, const std::function<void()>& work);

/// A plain OpenCL program: builds each kernel of the file from source, one by one, and launches it.
Json plain_start(const std::string& file);
/// The host's time for a cache hit, beside setting the same kernel's arguments and enqueueing it by hand.
Json launch_overhead();
/// The times of several threads' hits, each followed by a pause, with and without another thread's miss.
Json hits_beside_misses(std::size_t threads, double pause_seconds);
/// Launches each case of the file, with pauses, until it has been tuned in the background. Every result is compared.
/// It is then timed in turns with the default, and with a search of the same budget that had the device to itself.
Json tuning_in_background(const std::string& file, double budget_seconds, double pause_seconds);
/// The time and memory that preloading the first `count` fusions of the file takes.
Json preload_cost(const std::string& cache, const std::string& file, std::size_t count);
/// Each case with CLBlast, in its default parameters, for the products that it can do.
Json clblast_with_epilogue(const std::string& file, const std::string& cache);
/// CLBlast's bare product of square matrices: with its defaults, then with the parameters stored in the cache.
Json clblast_bare(std::size_t size, const std::string& cache);
/// The time to the end of CLBlast's first product, and a digest of its result.
Json clblast_first(std::size_t size);
/// Adds this many entries to the cache, and times opening it and looking one up.
Json fill_and_look_up(const std::string& cache, std::size_t entries);
/// The host's time for each operation of a stream, and what fusing gains on a long elementwise chain.
Json stream_costs();
/// The time to plan chains of up to 10,000 operations.
Json planning_time();

}  // namespace fusion_cache::bench
