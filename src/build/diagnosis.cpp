#include "build/diagnosis.hpp"

#include "base/text.hpp"

namespace fusion_cache::build {
namespace {

/// The inputs that get random integers, in quotes.
std::string random_integers(const definition::OwnKernel& kernel) {
  std::vector<std::string> names;
  for (const definition::OwnKernel::Argument& argument : kernel.arguments) {
    const auto is_integer = [](const definition::Member& member) { return ir::is_integer(member.type); };
    const std::vector<definition::Member>& members = argument.details.members;
    if (argument.is_random() && !argument.details.image && !kernel.has_data_callback &&
        (members.empty() ? ir::is_integer(argument.type) : std::ranges::any_of(members, is_integer)))
      names.push_back("'" + argument.name + "'");
  }
  return join(names);
}

std::string cause_of(const Problem& problem, store::Outcome outcome, std::string_view detail) {
  using store::Outcome;
  const definition::OwnKernel& kernel = problem.definition().own_kernel()->description;
  const auto says = [&](std::string_view text) { return detail.find(text) != std::string_view::npos; };
  if (outcome == Outcome::BuildFailed || says("does not compile") || says(" has no ") ||
      says("arguments are described"))
    return "";
  if (says("setting argument")) return "that argument is described with another type or size than the kernel declares";
  if (says("CL_INVALID_WORK_")) {
    return "the local size does not divide the global size, is above the kernel's limit, or is not the one that the "
           "kernel requires; a constraint can rule that out";
  }
  if (says("changes no output"))
    return "the geometry, a size or a scalar leaves the kernel nothing to do, or the buffer that it writes is not an "
           "output";
  if (const std::string names = random_integers(kernel);
      !names.empty() && (outcome != Outcome::Wrong || says("it writes") ||
                         problem.provenance().judge.kind == store::Judge::Kind::Default)) {
    return fmt::format(
        "random integers in {} are not valid as indices or counts, so give them a generator or real data; or a buffer "
        "is described too small",
        names);
  }
  if (outcome == Outcome::TimedOut) return "a loop does not end on this data, or not all work-items reach a barrier";
  if (outcome != Outcome::Wrong || says("it writes"))
    return "the kernel reaches outside a buffer; compare the sizes of the arguments with the geometry and the scalars";
  if (problem.provenance().judge.kind == store::Judge::Kind::Default) {
    if (says(" nan")) return "the geometry leaves a part of the output unwritten, or the kernel reads outside a buffer";
    return "the results depend on the parameters, on the order of the work-items, or on memory outside the buffers; "
           "mark a scratch buffer as unchecked or as a temporary, or raise the tolerance of a long sum";
  }
  return "the reference computes something else or was made from other inputs, or the tolerance is too tight";
}

}  // namespace

std::string likely_cause(const Problem& problem, store::Outcome outcome, std::string_view detail) {
  const std::string cause = problem.is_generated() ? "" : cause_of(problem, outcome, detail);
  return cause.empty() ? "" : "\nLikely cause: " + cause + ".";
}

}  // namespace fusion_cache::build
