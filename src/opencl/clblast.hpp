#pragma once

// CLBlast is loaded at its first use, so that a program that never needs it does not pay for it at start-up.

#include "opencl/executable.hpp"

namespace fusion_cache::opencl {

bool has_clblast();

/// Needs an in-order queue. CLBlast's parameters are process-wide, so they are put back afterwards.
void enqueue_gemm(const Queue& queue, const program::Gemm& gemm, const Bindings& bindings, cl_event* event);

/// Makes CLBlast compile what the call needs, by a product too small to disturb a measurement.
void compile_gemm(const Queue& queue, program::Gemm gemm);

/// Makes the process's own calls of CLBlast use these parameters, given as in `program::Gemm`, as far as that
/// changes no result.
void override_gemm_parameters(const Device& device, DType type, const std::string& parameters);

}  // namespace fusion_cache::opencl
