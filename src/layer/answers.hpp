#pragma once

// What a build from source tells a program, kept so that a hit can tell it the same.

#include "layer/dispatch.hpp"
#include "store/records.hpp"

namespace fusion_cache::layer {

/// The answers about a program and its kernels that a binary may not give alike. Those that depend on a kernel's
/// arguments, or that limit its launches, are left to the binary that is launched.
std::vector<store::QueryAnswer> ask_driver(cl_program program, cl_device_id device, bool is_linked);

/// Suits a record's answers to a build with these options. A record with none gets those that its other fields give.
void adapt_answers(store::BinaryRecord& record, const std::optional<std::string>& options);

/// Null where it is not stored.
const store::QueryAnswer* find_answer(const store::BinaryRecord& record, cl_uint query, std::string_view kernel = "",
                                      cl_uint argument = 0);

/// Those of the source. A cubin also holds the driver's own helper functions.
std::vector<std::string> kernel_names(std::string_view listed);

}  // namespace fusion_cache::layer
