#pragma once

#include "frontend/trace/trace.hpp"

namespace fusion_cache::frontend {

/// The steps so far, played under one set of choices.
struct Trace::Run {
  Run(Choices chosen, FuseProgram& program, const std::string& name)
      : choices(std::move(chosen)), interpreter(program, name, ir::Composer::Views::Spelt) {}

  [[nodiscard]] bool needs_wider_floats() {
    return interpreter.context().needs_wide_floats && !choices.has_wide_floats;
  }

  Choices choices;
  Interpreter interpreter;
  std::vector<ir::Operand> slots;
  std::vector<Guard> guards;
  FuseValue last;  ///< the last step's result
};

}  // namespace fusion_cache::frontend
