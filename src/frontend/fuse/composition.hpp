#pragma once

#include "frontend/fuse/interpreter.hpp"

namespace fusion_cache::frontend {

/// One function of a file as a fusion: its parameters, its body and its outputs. `assumed` is as in `Composer::finish`.
ir::NamedDescriptor compose(FuseProgram& program, const Function& function, ir::Composer::Views views,
                            std::vector<ir::Condition>* assumed = nullptr);

}  // namespace fusion_cache::frontend
