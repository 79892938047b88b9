// Writes a snapshot as a T1 file with its source and its data.

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "layer/capture_snapshot.hpp"
#include "layer/capture_staging.hpp"

namespace fusion_cache::layer {
namespace {

using T1 = nlohmann::ordered_json;
using program::Constants;

/// One for each item, as in "-DX=1" for "-D X=1".
std::vector<std::string> option_items(const std::string& options) {
  std::vector<std::string> items(1);
  bool is_quoted = false;
  for (const char c : options) {
    if (c == '"') is_quoted = !is_quoted;
    if (c != ' ' || is_quoted) {
      items.back() += c;
    } else if (items.back() != "-D" && items.back() != "-U") {
      items.emplace_back();
    }
  }
  std::erase(items, "");
  return items;
}

T1 geometry_fields(const Geometry& geometry) {
  const auto axes = [](const std::vector<std::size_t>& sizes) {
    T1 fields;
    for (std::size_t i = 0; i < sizes.size(); ++i) fields[std::string(1, "XYZ"[i])] = std::to_string(sizes[i]);
    return fields;
  };
  T1 fields{{"GlobalSize", axes(geometry.global)}};
  if (!geometry.local.empty()) fields["LocalSize"] = axes(geometry.local);
  if (std::ranges::any_of(geometry.offset, [](std::size_t first) { return first != 0; }))
    fields["GlobalOffset"] = axes(geometry.offset);
  fields["WorkDimensions"] = geometry.global.size();
  return fields;
}

template <class T>
T1 exact_number(const std::string& bytes) {
  constexpr std::int64_t kLargestExact = std::int64_t{1} << 53U;
  T value{};
  std::memcpy(&value, bytes.data(), sizeof value);
  if constexpr (std::is_floating_point_v<T>) {
    return std::isfinite(value) && !(value == 0 && std::signbit(value)) ? T1(static_cast<double>(value)) : T1();
  } else {
    return std::cmp_less_equal(value, kLargestExact) && std::cmp_greater_equal(value, -kLargestExact) ? T1(value)
                                                                                                      : T1();
  }
}

/// Null unless it is a scalar that any reader of JSON gets exactly.
T1 fill_value(const Snapshot::Argument& argument) {
  static const std::array<std::pair<std::string_view, T1 (*)(const std::string&)>, 10> kReaders{{
      {"char", exact_number<std::int8_t>},
      {"uchar", exact_number<std::uint8_t>},
      {"short", exact_number<std::int16_t>},
      {"ushort", exact_number<std::uint16_t>},
      {"int", exact_number<std::int32_t>},
      {"uint", exact_number<std::uint32_t>},
      {"long", exact_number<std::int64_t>},
      {"ulong", exact_number<std::uint64_t>},
      {"float", exact_number<float>},
      {"double", exact_number<double>},
  }};
  for (const auto& [type, read] : kReaders) {
    if (type == argument.parameter.type && element_type(type).size == argument.value.size())
      return read(argument.value);
  }
  return {};
}

class T1Writer {
 public:
  T1Writer(const Snapshot& snapshot, std::filesystem::path folder)
      : snapshot_(snapshot), queue_(snapshot.queue.beside()), folder_(std::move(folder)) {}

  std::size_t write() {
    T1 declared = T1::array();
    std::vector<std::string> passed;
    std::map<std::size_t, std::string> memory_names;
    for (const Snapshot::Argument& argument : snapshot_.arguments) {
      const std::string& name = argument.parameter.name;
      const bool is_memory = argument.kind == Snapshot::Argument::Kind::Memory;
      passed.push_back(is_memory ? memory_names.emplace(argument.memory, name).first->second : name);
      if (passed.back() != name) continue;
      declared.push_back({{"Name", name}});
      declared.back().update(fields_of(argument));
    }
    if (references_.empty()) refuse("changes nothing");

    T1 kernel{{"Language", "OpenCL"},
              {"KernelName", snapshot_.kernel},
              {"KernelFile", put("kernel", ".cl", snapshot_.origin->source.text)},
              {"CompilerOptions", option_items(snapshot_.origin->source.options)},
              {"GlobalSizeType", "OpenCL"}};
    if (declared.size() == passed.size()) {
      kernel.update(geometry_fields(snapshot_.geometry));
    } else {
      T1 stage{{"KernelName", snapshot_.kernel}, {"Arguments", passed}};
      stage.update(geometry_fields(snapshot_.geometry));
      kernel["Stages"] = T1::array({stage});
    }
    kernel["Arguments"] = declared;
    kernel["ReferenceArguments"] = references_;
    const T1 file{{"General", {{"FormatVersion", 1}}},
                  {"ConfigurationSpace", {{"TuningParameters", T1::array()}, {"Conditions", T1::array()}}},
                  {"KernelSpecification", kernel}};
    const std::string text = file.dump(2, ' ', false, T1::error_handler_t::replace) + "\n";
    write_file(folder_ / kCapturedT1File, text);
    return written_ + text.size();
  }

 private:
  /// Gives the file's name.
  std::string put(const std::string& name, const char* ending, std::string_view bytes) {
    std::string stem = file_name_for(name);
    while (std::filesystem::exists(folder_ / (stem + ending))) stem += "_";
    write_file(folder_ / (stem + ending), bytes);
    written_ += bytes.size();
    return stem + ending;
  }

  T1 data_fields(const std::string& name, const char* ending, std::string_view bytes) {
    return {{"FillType", "BinaryRaw"}, {"DataSource", put(name, ending, bytes)}};
  }

  T1 fields_of(const Snapshot::Argument& argument) {
    switch (argument.kind) {
      case Snapshot::Argument::Kind::Memory: return memory_fields(argument);
      case Snapshot::Argument::Kind::Local:
        return {{"MemoryType", "Local"}, {"Type", "uint8"}, {"Size", argument.local_bytes}};
      case Snapshot::Argument::Kind::Sampler:
        return {{"MemoryType", "Sampler"},
                {"NormalizedCoordinates", argument.sampler.has_normalized_coordinates},
                {"AddressingMode", Constants::addressing_modes().name_of(argument.sampler.addressing)},
                {"FilterMode", Constants::filter_modes().name_of(argument.sampler.filter)}};
      case Snapshot::Argument::Kind::Value: break;
    }
    if (const T1 value = fill_value(argument); !value.is_null()) {
      return {{"MemoryType", "Scalar"},
              {"Type", element_type(argument.parameter.type).in_t1},
              {"FillType", "Constant"},
              {"FillValue", value}};
    }
    T1 fields{{"MemoryType", "Scalar"}, {"Type", "custom"}, {"TypeSize", argument.value.size()}};
    fields.update(data_fields(argument.parameter.name, ".bin", argument.value));
    return fields;
  }

  T1 memory_fields(const Snapshot::Argument& argument) {
    const Snapshot::Memory& memory = snapshot_.memories[argument.memory];
    const std::string& name = argument.parameter.name;
    const auto size = static_cast<std::int64_t>(memory.bytes);
    const std::string before = queue_.read(memory.before.get(), 0, size);
    const std::string after = memory.may_change ? queue_.read(memory.after.get(), 0, size) : "";
    const bool has_changed = memory.may_change && after != before;
    if (has_changed) {
      references_.push_back({{"Name", name + "_expected"}, {"TargetName", name}});
      references_.back().update(data_fields(name, ".expected.bin", after));
    }
    T1 fields = memory.image ? image_fields(argument) : buffer_fields(argument, has_changed);
    fields.update(data_fields(name, ".bin", before));
    return fields;
  }

  [[nodiscard]] T1 buffer_fields(const Snapshot::Argument& argument, bool has_changed) const {
    const std::size_t bytes = snapshot_.memories[argument.memory].bytes;
    const std::string& declared = argument.parameter.type;
    const ElementType& type = element_type(bytes % element_type(declared).size == 0 ? declared : "uchar");
    return {{"MemoryType", "Vector"},
            {"Type", type.in_t1},
            {"Size", bytes / type.size},
            {"AccessType", has_changed ? "ReadWrite" : "ReadOnly"}};
  }

  [[nodiscard]] T1 image_fields(const Snapshot::Argument& argument) const {
    const Snapshot::Memory& memory = snapshot_.memories[argument.memory];
    const program::ImageFormat& format = memory.image->format;
    const bool is_read = std::ranges::any_of(snapshot_.arguments, [&](const Snapshot::Argument& use) {
      return use.kind == argument.kind && use.memory == argument.memory &&
             use.parameter.access != CL_KERNEL_ARG_ACCESS_WRITE_ONLY;
    });
    const char* written = is_read ? "ReadWrite" : "WriteOnly";
    return {{"MemoryType", "Image"},
            {"AccessType", memory.may_change ? written : "ReadOnly"},
            {"ImageType", Constants::image_types().name_of(format.type)},
            {"ChannelOrder", Constants::channel_orders().name_of(format.order)},
            {"ChannelType", Constants::channel_types().name_of(format.channel_type)},
            {"Size", tabulated(format.axes(), [&](std::size_t axis) { return memory.image->region.at(axis); })}};
  }

  const Snapshot& snapshot_;
  opencl::Queue queue_;
  std::filesystem::path folder_;
  T1 references_ = T1::array();
  std::size_t written_ = 0;
};

}  // namespace

std::size_t Snapshot::save(const std::filesystem::path& folder) const { return T1Writer(*this, folder).write(); }

}  // namespace fusion_cache::layer
