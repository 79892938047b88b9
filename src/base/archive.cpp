#include "base/archive.hpp"

#include <cereal/archives/portable_binary.hpp>
#include <sstream>

namespace fusion_cache {
namespace {

template <class T>
std::uint64_t read_as(cereal::PortableBinaryInputArchive& archive) {
  T value = 0;
  archive(value);
  return value;
}

std::string_view with_byte_order_mark(std::string_view bytes) {
  if (bytes.empty() || bytes.front() != 1) refuse("stored data is not a little-endian archive");
  return bytes;
}

}  // namespace

struct Writer::Stream {
  std::ostringstream bytes;
  cereal::PortableBinaryOutputArchive archive{bytes, cereal::PortableBinaryOutputArchive::Options::LittleEndian()};
};

Writer::Writer() : stream_(std::make_unique<Stream>()) {}
Writer::~Writer() = default;

std::string Writer::bytes() const { return stream_->bytes.str(); }

void Writer::put_integer(std::uint64_t value, std::size_t width) {
  switch (width) {
    case 1: stream_->archive(static_cast<std::uint8_t>(value)); break;
    case 2: stream_->archive(static_cast<std::uint16_t>(value)); break;
    case 4: stream_->archive(static_cast<std::uint32_t>(value)); break;
    default: stream_->archive(value);
  }
}

void Writer::put(const std::string& text) {
  if (text.size() > UINT32_MAX) refuse("a value of {} bytes is too large to store; the limit is 4 GiB", text.size());
  put(static_cast<std::uint32_t>(text.size()));
  stream_->archive(cereal::binary_data(text.data(), text.size()));
}

struct Reader::Stream {
  explicit Stream(std::string_view text) : bytes(std::string(text)) {}
  std::istringstream bytes;
  cereal::PortableBinaryInputArchive archive{bytes};
};

Reader::Reader(std::string_view bytes, int format)
    : stream_(std::make_unique<Stream>(with_byte_order_mark(bytes))), left_(bytes.size() - 1), format_(format) {}
Reader::~Reader() = default;

void Reader::expect_end() const {
  if (left_ != 0) refuse("stored data has {} bytes after its end", left_);
}

std::uint64_t Reader::get_integer(std::size_t width) {
  if (width > left_) refuse("stored data ends early");
  left_ -= width;
  switch (width) {
    case 1: return read_as<std::uint8_t>(stream_->archive);
    case 2: return read_as<std::uint16_t>(stream_->archive);
    case 4: return read_as<std::uint32_t>(stream_->archive);
    default: return read_as<std::uint64_t>(stream_->archive);
  }
}

std::size_t Reader::get_count() {
  const std::size_t count = get_integer(sizeof(std::uint32_t));
  if (count > left_) refuse("stored data announces {} items in {} bytes", count, left_);
  return count;
}

void Reader::get(std::string& text) {
  text.resize(get_count());
  left_ -= text.size();
  stream_->archive(cereal::binary_data(text.data(), text.size()));
}

}  // namespace fusion_cache
