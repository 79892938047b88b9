// The call of a fused function: finding its trace, and launching that.

#include "api/access.hpp"
#include "base/collections.hpp"
#include "launch.hpp"
#include "trees.hpp"

namespace fusion_cache::python {
namespace {

/// While this thread traces, a fused function is an ordinary one.
thread_local int tracing_depth = 0;

/// A call's arguments, taken apart.
struct Flattened {
  void add(nb::handle value, int depth) {
    const Container container = container_of(value, depth);
    if (container == Container::None) return add_leaf(value);
    structure += fmt::format("({}:{}", static_cast<int>(container), nb::len(value));
    if (container == Container::NamedTuple) statics.push_back(nb::borrow(value.type()));
    for (const nb::handle item : value) {
      if (container == Container::Dict) statics.push_back(nb::borrow(item));
      add(container == Container::Dict ? nb::handle(value[item]) : item, depth + 1);
    }
  }

  void add_leaf(nb::handle leaf) {
    const std::optional<frontend::TraceInput> number =
        nb::isinstance<DeviceArray>(leaf) ? std::nullopt : number_input(leaf);
    const std::optional<Place> place = number ? std::nullopt : place_of(leaf);
    if (!number && !place) {
      structure += 's';
      return statics.push_back(nb::borrow(leaf));
    }
    // Its methods would get NumPy's meanings.
    if (place == Place::Host && !nb::isinstance(leaf, NumPy::get().ndarray))
      refuse("a fused function takes NumPy's arrays, not a {}; convert it with np.asarray",
             nb::inst_name(leaf).c_str());
    const Launch::Tensor* tensor = place ? &launch.add_input(leaf, *place) : nullptr;
    inputs.push_back(number ? *number : frontend::TraceInput{tensor->type, true});
    structure += static_cast<char>('A' + static_cast<int>(inputs.back().type));
    structure += tensor != nullptr ? static_cast<char>('0' + tensor->view.shape.values().size())
                 : number->is_weak ? 'w'
                                   : 'n';
  }

  Launch launch;
  std::string structure;  ///< the containers, and each leaf's kind, type and rank
  std::vector<nb::object> statics;
  std::vector<frontend::TraceInput> inputs;
};

/// One trace of a function.
struct Entry {
  [[nodiscard]] bool serves(const Flattened& call, std::vector<std::int64_t>& sizes) const {
    const auto is_same = [](nb::handle a, nb::handle b) { return a.is(b) || (a.type().is(b.type()) && a.equal(b)); };
    return structure == call.structure && std::ranges::equal(statics, call.statics, is_same) &&
           traced.serves(call.inputs, sizes);
  }

  std::string structure;
  std::vector<nb::object> statics;
  nb::object program;  ///< the `Program` of _fused.py
  frontend::Traced traced;
  nb::object results;  ///< with `...` for each output
  bool has_constants;
};

class Dispatcher {
 public:
  static nb::object call(nb::handle self, const nb::args& args, const nb::kwargs& kwargs) {
    if (tracing_depth > 0) return self.attr("__wrapped__")(*args, **kwargs);
    Dispatcher& dispatcher = nb::cast<Dispatcher&>(self);
    Call call(self, args, kwargs);
    const Entry& entry = dispatcher.entry_for(call);
    const nb::object cache = dispatcher.cache_for(self, call.flat.launch);
    return launched(entry, cache, call);
  }

  static nb::object trace(nb::handle self, const nb::args& args, const nb::kwargs& kwargs) {
    Dispatcher& dispatcher = nb::cast<Dispatcher&>(self);
    Call call(self, args, kwargs);
    const nb::object program = dispatcher.entry_for(call).program;
    return nb::make_tuple(program, call.sizes, call.flat.launch.home());
  }

  nb::object cache;  ///< not set where each call chooses its own

 private:
  struct Call {
    Call(nb::handle function, const nb::args& given, const nb::kwargs& keywords)
        : self(function), args(nb::borrow<nb::tuple>(given)), kwargs(keywords) {
      // However they are passed, the same arguments give the same trace.
      if (!keywords.empty()) {
        const nb::object bound = self.attr("_bound")(given, keywords);
        args = nb::cast<nb::tuple>(bound[0]);
        kwargs = nb::cast<nb::dict>(bound[1]);
      }
      for (const nb::handle argument : args) flat.add(argument, 0);
      if (!kwargs.empty()) flat.structure += '=', flat.add(kwargs, 0);
      flat.launch.give_shapes(flat.inputs);
    }

    nb::handle self;
    nb::tuple args;
    nb::dict kwargs;
    Flattened flat;
    std::vector<std::int64_t> sizes;
  };

  const Entry& entry_for(Call& call) {
    // Python may let another thread add an entry meanwhile.
    for (std::size_t i = entries_.size(); i-- > 0;) {
      if (entries_[i]->serves(call.flat, call.sizes)) return *entries_[i];
    }
    nb::object program;
    {
      const frontend::Override tracing(tracing_depth, tracing_depth + 1);
      program = call.self.attr("_trace")(call.args, call.kwargs);
    }
    auto entry = std::make_shared<const Entry>(call.flat.structure, call.flat.statics, program,
                                               nb::cast<frontend::Traced>(program.attr("traced")),
                                               program.attr("results"), nb::len(nb::getattr(program, "constants")) > 0);
    call.sizes = entry->traced.example_sizes;
    return *entries_.emplace_back(std::move(entry));
  }

  nb::object cache_for(nb::handle self, const Launch& launch) const {
    if (cache.is_valid()) return cache;
    nb::object home = launch.home();
    return nb::isinstance<PyCache>(home) ? home : self.attr("_cache_for")(home);
  }

  static nb::object launched(const Entry& entry, nb::handle cache, Call& call) {
    Launch& launch = call.flat.launch;
    launch.use(cache);
    const nb::object constants = entry.has_constants ? entry.program.attr("constants_on")(cache) : nb::object();
    if (entry.has_constants) {
      for (const nb::handle constant : constants) launch.add_constant(constant);
    }
    for (std::size_t i = 0; i < call.flat.inputs.size(); ++i) {
      if (!call.flat.inputs[i].is_tensor && !entry.traced.constants.contains(i))
        launch.options.scalars.push_back(call.flat.inputs[i].value);
    }
    const auto outputs = mapped(entry.traced.definition->signature().outputs, [&](const ir::TensorType& output) {
      return launch.make_output(output.type, evaluate(output.shape, call.sizes));
    });
    launch.run(detail::Access::fusion(entry.traced.definition));
    auto next = outputs.begin();
    const auto take_output = [&](nb::handle leaf) -> nb::object {
      if (!leaf.is(Py_Ellipsis)) return nb::borrow(leaf);
      const nb::object& output = *next++;
      // NumPy gives a result of no axes as a scalar.
      const bool is_scalar = entry.traced.definition->signature()
                                 .outputs[static_cast<std::size_t>(next - outputs.begin() - 1)]
                                 .shape.empty();
      return is_scalar && output.type().is(NumPy::get().ndarray) ? nb::object(output[nb::tuple()]) : output;
    };
    return entry.results.is(Py_Ellipsis) ? take_output(entry.results) : map_leaves(take_output, entry.results);
  }

  std::vector<std::shared_ptr<const Entry>> entries_;
};

}  // namespace

void bind_dispatch(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Dispatcher>(module, "Dispatcher")
      .def(
          "__init__",
          [](Dispatcher* self, nb::handle cache) {
            new (self) Dispatcher();
            if (!cache.is_none()) self->cache = nb::borrow(cache);
          },
          "cache"_a.none())
      .def("__call__", Dispatcher::call)
      .def("_find", Dispatcher::trace);
}

}  // namespace fusion_cache::python
