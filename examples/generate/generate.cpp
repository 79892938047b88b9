// Generates tokens with a decoder from a shipped cache: example-generate MODEL.onnx SHIPPED.db COUNT
// It reads the prompt's token numbers from standard input, and prints one for each line. chat.py turns them into text.
// With an empty name for SHIPPED.db, it compiles from source instead.

#include <chrono>
#include <fusion_cache/onnx.hpp>
#include <iostream>
#include <iterator>
#include <numeric>

namespace {

namespace fc = fusion_cache;
using Clock = std::chrono::steady_clock;
using Tokens = std::vector<std::int64_t>;
using Buffer = std::unique_ptr<std::remove_pointer_t<cl_mem>, decltype(&clReleaseMemObject)>;

/// A longer prompt goes through the model in several parts.
constexpr std::int64_t kLongestPart = 512;

void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error("OpenCL failed with status " + std::to_string(status));
}

Buffer allocate(const fc::Cache& cache, std::int64_t count, fc::DType type, void* contents = nullptr) {
  cl_int status = CL_SUCCESS;
  Buffer buffer(clCreateBuffer(cache.context(), contents != nullptr ? CL_MEM_COPY_HOST_PTR : 0,
                               static_cast<std::size_t>(count) * size_of(type), contents, &status),
                clReleaseMemObject);
  check(status);
  return buffer;
}

Buffer upload(const fc::Cache& cache, Tokens values) {
  return allocate(cache, std::ssize(values), fc::DType::I64, values.data());
}

/// Host memory that the device can copy to by itself. A read into other memory may hold up the launches after it.
class PinnedToken {
 public:
  explicit PinnedToken(const fc::Cache& cache) : queue_(cache.queue()) {
    cl_int status = CL_SUCCESS;
    buffer_.reset(clCreateBuffer(cache.context(), CL_MEM_ALLOC_HOST_PTR, sizeof *token_, nullptr, &status));
    check(status);
    token_ = static_cast<std::int64_t*>(clEnqueueMapBuffer(queue_, buffer_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                                           0, sizeof *token_, 0, nullptr, nullptr, &status));
    check(status);
  }
  ~PinnedToken() { clEnqueueUnmapMemObject(queue_, buffer_.get(), token_, 0, nullptr, nullptr); }
  PinnedToken(const PinnedToken&) = delete;
  PinnedToken& operator=(const PinnedToken&) = delete;

  void start_reading(cl_mem source) {
    check(clEnqueueReadBuffer(queue_, source, CL_FALSE, 0, sizeof *token_, token_, 0, nullptr, &copied_));
  }
  std::int64_t await() {
    check(clWaitForEvents(1, &copied_));
    check(clReleaseEvent(copied_));
    return *token_;
  }

 private:
  cl_command_queue queue_;
  Buffer buffer_{nullptr, clReleaseMemObject};
  std::int64_t* token_ = nullptr;
  cl_event copied_ = nullptr;
};

Tokens counting(std::int64_t count) {
  Tokens numbers(static_cast<std::size_t>(count));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// A model whose inputs are the tokens, the mask, the positions and the past, and whose outputs are the logits and the
/// present.
class Decoder {
 public:
  Decoder(fc::Cache& cache, const char* file, std::int64_t prompt_length, std::int64_t capacity)
      : cache_(cache),
        model_(cache, file),
        logits_port_(model_.fusion().outputs().at(0)),
        vocabulary_(std::stoll(logits_port_.shape.at(2))),
        capacity_(capacity),
        mask_(upload(cache, Tokens(static_cast<std::size_t>(capacity), 1))),
        positions_(upload(cache, counting(capacity))),
        logits_(allocate(cache, std::min(prompt_length, kLongestPart) * vocabulary_, logits_port_.type)) {
    const std::vector<fc::Fusion::Port> inputs = model_.inputs();
    for (const fc::Fusion::Port& past : std::span(inputs).subspan(3)) {
      const std::int64_t heads = std::stoll(past.shape.at(1));
      const std::int64_t width = std::stoll(past.shape.at(3));
      caches_.push_back({allocate(cache, heads * capacity * width, past.type), heads, width});
    }
  }

  [[nodiscard]] fc::DType type() const { return logits_port_.type; }

  /// Enqueues the model on `count` more tokens, and gives the logits of the last one.
  fc::TensorView feed(cl_mem tokens, std::int64_t first, std::int64_t count) {
    std::vector<fc::TensorView> inputs{
        {tokens, {1, count}, first}, {mask_.get(), {1, length_ + count}}, {positions_.get(), {1, count}, length_}};
    std::vector<fc::TensorView> outputs{{logits_.get(), {1, count, vocabulary_}}};
    for (const auto& [buffer, heads, width] : caches_) {
      // The past and the present are views of one buffer with room to grow, so nothing is copied.
      const fc::Extents strides{heads * capacity_ * width, capacity_ * width, width, 1};
      inputs.push_back({buffer.get(), {1, heads, length_, width}, 0, strides});
      outputs.push_back({buffer.get(), {1, heads, length_ + count, width}, 0, strides});
    }
    model_.launch(cache_, std::move(inputs), outputs);
    length_ += count;
    return {logits_.get(), {vocabulary_}, (count - 1) * vocabulary_};
  }

 private:
  struct KeyCache {
    Buffer buffer;
    std::int64_t heads;
    std::int64_t width;
  };

  fc::Cache& cache_;
  fc::OnnxModel model_;
  fc::Fusion::Port logits_port_;
  std::int64_t vocabulary_;
  std::int64_t capacity_;
  Buffer mask_;
  Buffer positions_;
  Buffer logits_;
  std::vector<KeyCache> caches_;
  std::int64_t length_ = 0;
};

/// The same fusion as in next_token.fuse, and so with the same ID.
fc::Fusion greedy_choice(fc::DType type) {
  const std::string head = "def next_token(logits: " + std::string(name_of(type)) + "[vocabulary]): ";
  return fc::parse_fusions(head + "return reshape(argmax(logits), [1, 1])").at(0);
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void generate(const char* model, const std::string& shipped, const Tokens& prompt, std::int64_t count) {
  const Clock::time_point start = Clock::now();
  fc::Cache cache(shipped.empty() ? fc::CacheOptions{.path = ""}
                                  : fc::CacheOptions{.path = "", .shipped = {shipped}, .on_miss = fc::OnMiss::Fail});
  Decoder decoder(cache, model, std::ssize(prompt), std::ssize(prompt) + count);
  const fc::Fusion choose = greedy_choice(decoder.type());
  const Buffer given = upload(cache, prompt);
  const Buffer next = allocate(cache, 1, fc::DType::I64);
  PinnedToken token(cache);

  fc::TensorView logits;
  for (std::int64_t first = 0; first < std::ssize(prompt); first += kLongestPart)
    logits = decoder.feed(given.get(), first, std::min(kLongestPart, std::ssize(prompt) - first));
  std::vector<double> times;
  for (std::int64_t made = 0; made < count; ++made) {
    cache.launch(choose, {logits}, {{next.get(), {1, 1}}});
    // The token goes on to the model on the device. The host only gets a copy, while the next one is under way.
    token.start_reading(next.get());
    if (made > 0 && made + 1 < count) logits = decoder.feed(next.get(), 0, 1);
    std::cout << token.await() << '\n' << std::flush;
    times.push_back(milliseconds_since(start));
    // The first launch of one token loads its kernels, which should not hold up the first token.
    if (made == 0 && count > 1) logits = decoder.feed(next.get(), 0, 1);
  }
  const std::size_t middle = times.size() / 2;
  std::cerr << "First token after " << times.front() << " ms";
  if (times.size() > 2)
    std::cerr << ", and the later ones every "
              << (times.back() - times[middle]) / static_cast<double>(times.size() - 1 - middle) << " ms";
  std::cerr << "; " << cache.stats().compiles << " compiles, " << cache.stats().launches << " launches.\n";
}

}  // namespace

int main(int count, char** words) try {
  const Tokens prompt{std::istream_iterator<std::int64_t>(std::cin), {}};
  if (count != 4 || prompt.empty() || !std::cin.eof() || std::stoll(words[3]) < 1) {
    std::cerr << "usage: example-generate MODEL.onnx SHIPPED.db COUNT, with token numbers on standard input\n";
    return 2;
  }
  generate(words[1], words[2], prompt, std::stoll(words[3]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
