#include "layer/build.hpp"

#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "layer/answers.hpp"
#include "layer/chores.hpp"
#include "layer/journal.hpp"

namespace fusion_cache::layer {
namespace {

/// A program whose launches all differ would otherwise be stored again and again.
constexpr std::size_t kMostLaunches = 256;
/// PoCL compiles apart for grids from this width on.
constexpr std::size_t kWideGrid = 65535;
/// The start of a binary of PoCL's, which names the program's folder in PoCL's own cache.
constexpr std::size_t kPoclHeader = 64;

/// Held while a twin is linked, so that the application does not build one of the inputs again meanwhile.
std::recursive_mutex& relinking() {
  static auto* const kMutex = new std::recursive_mutex;
  return *kMutex;
}

/// The driver's binary for each of the devices that the program was built for.
std::vector<std::string> binaries_of(cl_program program, const Devices& built_for) {
  const auto sizes = list_info<std::size_t>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_BINARY_SIZES});
  std::vector<std::string> binaries = mapped(sizes, [](std::size_t size) { return std::string(size, 0); });
  std::vector<char*> places = pointers_to(binaries);
  opencl::check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizes.size() * sizeof(char*), places.data(), nullptr),
                "fetching a program's binary");
  Devices listed = list_info<cl_device_id>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_DEVICES});
  // PoCL lists all of the context's devices, but gives binaries only for those of the build.
  if (listed.size() != sizes.size()) listed = built_for;
  return mapped(built_for, [&](cl_device_id device) {
    const auto related = std::ranges::find_if(listed, [&](cl_device_id other) { return are_related(device, other); });
    const std::size_t own = sizes.size() == 1          ? 0
                            : contains(listed, device) ? position_of(listed, device)
                                                       : static_cast<std::size_t>(related - listed.begin());
    if ((sizes.size() != 1 && listed.size() != sizes.size()) || own >= sizes.size() || sizes[own] == 0)
      fail(ErrorKind::Device, "the driver gave no binary for the program");
    return binaries[own];
  });
}

}  // namespace

Build::Build(Recipe recipe, std::vector<std::shared_ptr<Build>> inputs, store::Catalog& catalog)
    : recipe_(std::move(recipe)), inputs_(std::move(inputs)) {
  Hash key;
  std::string options = recipe_.options.value_or("");
  std::string compile_options;
  if (recipe_.step == Step::Link) {
    const auto keys = mapped(inputs_, [](const auto& input) { return input->slots_.front().key(); });
    key = hash_of(std::string("link"), keys, options);
    for (const auto& input : inputs_) compile_options += input->slots_.front().options() + " ";
  } else {
    obstacle_ = keyed_.emplace(recipe_.source(), recipe_.headers).obstacle;
    options = keyed_->contained.options;
    key = recipe_.step == Step::Build ? hash_of(keyed_->contained)
                                      : hash_of(std::string("object"), keyed_->contained, recipe_.headers);
  }
  for (cl_device_id id : recipe_.devices) {
    const opencl::Context context(opencl::Device::describe(id), opencl::ContextHandle::share(recipe_.context));
    compiles_at_launch_ = compiles_at_launch_ || context.device().target.needs_dry_run;
    // A cubin is made from PTX, which some of the compiler's options still affect.
    slots_.emplace_back(key, context.device().is_nvidia() ? compile_options + options : options,
                        recipe_.makes_executable(), context, catalog);
  }
}

Build::Lookup Build::load(remote::Remote* remote) {
  Lookup lookup{true, ""};
  std::vector<store::BinaryRecord> records;
  for (const runtime::BinarySlot& slot : slots_) {
    std::optional<runtime::LoadedBinary> loaded = slot.load(remote);
    if (!loaded) return {false, slot.miss_reason()};
    lookup = {true, std::string(loaded->record.binary.needs.format_name()), loaded->program};
    records.push_back(std::move(loaded->record));
  }
  records_ = std::move(records);
  try {
    if (recipe_.makes_executable() ? slots_.size() > 1 : recipe_.step == Step::Link)
      lookup.program = program_from_records();
  } catch (const Error&) {
    records_.clear();
    return {false, "binary refused"};
  }
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    store::BinaryRecord& record = records_[i];
    adapt_answers(record, recipe_.options);
    if (record.binary.needs.format != opencl::Format::Cubin) continue;
    if (std::string ptx = slots_[i].driver_binary(); !ptx.empty()) record.binary.bytes = std::move(ptx);
  }
  stored_launches_ = {records_.front().launches.begin(), records_.front().launches.end()};
  late_obstacle_ = "";
  return lookup;
}

opencl::ProgramHandle Build::program_from_records() const {
  const auto count = static_cast<cl_uint>(records_.size());
  const auto lengths = mapped(records_, [](const auto& record) { return record.binary.bytes.size(); });
  auto bytes = mapped(
      records_, [](const auto& record) { return reinterpret_cast<const unsigned char*>(record.binary.bytes.c_str()); });
  auto program = opencl::ProgramHandle::make("loading a binary", clCreateProgramWithBinary, recipe_.context, count,
                                             recipe_.devices.data(), lengths.data(), bytes.data(), nullptr);
  if (recipe_.makes_executable())
    Recipe{Step::Build, recipe_.context, recipe_.devices, slots_.front().options()}.apply_to(program.get());
  return program;
}

const store::BinaryRecord* Build::record(cl_device_id device) const {
  const Devices& devices = recipe_.devices;
  if (device == nullptr) return &records_.front();
  if (contains(devices, device)) return &records_[position_of(devices, device)];
  const auto related = std::ranges::find_if(devices, [&](cl_device_id own) { return are_related(own, device); });
  return related == devices.end() ? nullptr : &records_[static_cast<std::size_t>(related - devices.begin())];
}

bool Build::is_current() const {
  if (!keyed_) return std::ranges::all_of(inputs_, &Build::is_current);
  return hash_of(runtime::KeyedSource(recipe_.source(), recipe_.headers).contained) == hash_of(keyed_->contained);
}

std::string Build::late_obstacle() {
  const std::lock_guard lock(compiling_);
  if (late_obstacle_) return *late_obstacle_;
  std::string found;
  if (keyed_) {
    keyed_->look_for_unread_files([&](const program::Source& probe) { static_cast<void>(recipe_.with(probe).make()); });
    found = is_current() ? keyed_->obstacle : "includes a file that changed meanwhile";
  }
  for (const auto& input : inputs_) {
    if (found.empty()) found = input->late_obstacle();
  }
  return late_obstacle_.emplace(found);
}

std::string Build::keep(cl_program program) {
  // PoCL finds the launches of a link only if it links the very same inputs again.
  if (!recipe_.makes_executable()) twin_ = opencl::ProgramHandle::share(program);
  if (is_in_callback) {
    store_later();
    return "";
  }
  std::string found = late_obstacle();
  if (found.empty()) store(program, {});
  return found;
}

void Build::disown() {
  if (is_served() || recipe_.makes_executable()) return;
  const std::lock_guard linking(relinking());
  const std::lock_guard lock(compiling_);
  twin_ = {};
}

opencl::ProgramHandle Build::make_twin() {
  if (!keyed_) {
    const std::lock_guard linking(relinking());
    return recipe_.make(mapped(inputs_, [](const auto& input) { return input->from_source(); }));
  }
  if (is_current()) {
    opencl::ProgramHandle twin = recipe_.make();
    if (is_current()) return twin;
  }
  // The key has the text of the headers as they were.
  return recipe_.with(keyed_->contained).make();
}

cl_program Build::from_source() {
  std::unique_lock linking(relinking(), std::defer_lock);
  if (!keyed_) linking.lock();
  const std::lock_guard lock(compiling_);
  if (twin_.get() == nullptr) twin_ = make_twin();
  return twin_.get();
}

cl_program Build::complete_twin() {
  cl_program twin = from_source();
  if (!is_completed_.exchange(true)) {
    note(kMiss, "no stored answer");
    store_later();
  }
  return twin;
}

void Build::store(cl_program program, const std::vector<Hash>& launches) const {
  std::vector<std::string> binaries;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const opencl::Device& device = slots_[i].context().device();
    const auto make = [&] {
      if (binaries.empty()) binaries = binaries_of(program, recipe_.devices);
      store::BinaryRecord record{
          .source = slots_[i].key(),
          .binary = {opencl::Compatibility::of(device).back(), device.driver, std::move(binaries[i])},
          .launches = launches,
          .answers = ask_driver(program, device.id, recipe_.step == Step::Link),
          .given_options = recipe_.options};
      const auto text = [&](cl_uint query) { return split(find_answer(record, query)->bytes + '\0', '\0').front(); };
      record.kernel_names = text(CL_PROGRAM_KERNEL_NAMES);
      record.build_log = text(CL_PROGRAM_BUILD_LOG);
      return record;
    };
    slots_[i].store(make, recipe_.step == Step::Build ? &keyed_->contained : nullptr);
  }
}

void Build::store_later() {
  {
    const std::lock_guard lock(mutex_);
    is_unstored_ = true;
  }
  defer(this, [self = shared_from_this()] { return self->store_again(); });
}

std::optional<Hash> Build::new_launch(cl_command_queue queue, const std::string& kernel,
                                      std::span<const std::size_t> offset, std::span<const std::size_t> global,
                                      std::span<const std::size_t> local) {
  if (!compiles_at_launch_) return std::nullopt;
  Hash signature = Hash::of(kernel);
  const auto mix = [&](std::size_t value) { signature.low = scramble(signature.low + value); };
  // Without a local size, the driver works one out from the global size.
  mix(local.size());
  for (const std::size_t extent : local.empty() ? global : local) mix(extent);
  mix(std::ranges::any_of(offset, [](std::size_t first) { return first != 0; }) ? 1 : 0);
  mix(std::ranges::any_of(global, [](std::size_t extent) { return extent >= kWideGrid; }) ? 1 : 0);
  if (recipe_.devices.size() > 1) {
    cl_device_id device = nullptr;
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, nullptr);
    mix(position_of(recipe_.devices, device));
  }
  const std::lock_guard lock(mutex_);
  const bool is_known = stored_launches_.contains(signature) || new_launches_.contains(signature);
  return is_known || stored_launches_.size() >= kMostLaunches ? std::nullopt : std::optional(signature);
}

void Build::await_launch(const Hash& signature, const opencl::Event& done) {
  {
    const std::lock_guard lock(mutex_);
    new_launches_.emplace(signature, done);
  }
  defer(this, [self = shared_from_this()] { return self->store_again(); });
}

bool Build::store_again() {
  std::unique_lock lock(mutex_);
  std::map<Hash, opencl::Event> ended = new_launches_;
  lock.unlock();
  std::erase_if(ended, [](const auto& launch) { return !has_ended(launch.second); });
  lock.lock();
  for (const auto& [signature, done] : ended) {
    stored_launches_.insert(signature);
    new_launches_.erase(signature);
  }
  const bool is_done = new_launches_.empty();
  const bool has_news = std::exchange(is_unstored_, false) || !ended.empty();
  std::vector<Hash> launches(stored_launches_.begin(), stored_launches_.end());
  lock.unlock();
  if (!has_news || !late_obstacle().empty() || !is_current()) return is_done;
  // A program's binary never changes once it is asked for. A new one finds the launches in the driver's own cache.
  const opencl::ProgramHandle twin = compiles_at_launch_ ? make_twin() : opencl::ProgramHandle::share(from_source());
  // Objects that are compiled again may link to other bytes. The twin then has no launches, until the next start.
  if (compiles_at_launch_ && is_served() && recipe_.step == Step::Link &&
      !binaries_of(twin.get(), recipe_.devices)[0].starts_with(records_[0].binary.bytes.substr(0, kPoclHeader)))
    launches.clear();
  if (is_current()) store(twin.get(), launches);
  return is_done;
}

}  // namespace fusion_cache::layer
