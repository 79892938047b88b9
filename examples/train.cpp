// Trains a small network on Fashion-MNIST with AdamW, in ordinary tensor code. The data set is by Zalando Research, and
// is read from Debian's dataset-fashion-mnist.
//
//   example-train [EPOCHS [FOLDER]]

#include <zlib.h>

#include <cmath>
#include <fusion_cache/fusion_cache.hpp>
#include <iostream>
#include <random>
#include <set>

namespace {

namespace fc = fusion_cache;
using fc::DType;
using fc::Tensor;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t kPixels = 784;
constexpr std::int64_t kHidden = 256;
constexpr std::int64_t kClasses = 10;
constexpr std::int64_t kBatch = 128;

std::vector<std::uint8_t> read_idx(const std::string& path, int header_bytes, std::int64_t count) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  std::vector<std::uint8_t> bytes(static_cast<std::size_t>(count));
  if (!file || gzseek(file.get(), header_bytes, SEEK_SET) < 0 ||
      gzread(file.get(), bytes.data(), static_cast<unsigned>(count)) != count)
    throw std::runtime_error("cannot read " + path + "; install dataset-fashion-mnist");
  return bytes;
}

struct Examples {
  Examples(const std::string& stem, std::int64_t size)
      : count(size),
        images(read_idx(stem + "-images-idx3-ubyte.gz", 16, size * kPixels)),
        labels(read_idx(stem + "-labels-idx1-ubyte.gz", 8, size)) {}

  /// Images and labels from `first` on.
  [[nodiscard]] std::pair<Tensor, Tensor> batch(const fc::Stream& stream, std::int64_t first, std::int64_t size) const {
    const auto part = [&](const std::vector<std::uint8_t>& all, std::int64_t width) {
      return stream.tensor(
          DType::U8, {size, width},
          std::as_bytes(std::span(all.data() + first * width, static_cast<std::size_t>(size * width))));
    };
    return {cast(part(images, kPixels), DType::F32) / 255, cast(part(labels, 1), DType::I64)};
  }

  std::int64_t count;
  std::vector<std::uint8_t> images;
  std::vector<std::uint8_t> labels;
};

class Network {
 public:
  explicit Network(const fc::Stream& stream) : stream_(stream) {
    std::seed_seq seed{7};
    std::mt19937 random(seed);
    for (const auto& [inputs, outputs] : {std::pair(kPixels, kHidden), std::pair(kHidden, kClasses)}) {
      std::vector<float> values(static_cast<std::size_t>(inputs * outputs));
      std::normal_distribution<float> normal(0, std::sqrt(2.0F / static_cast<float>(inputs)));
      for (float& value : values) value = normal(random);
      add(stream.tensor({inputs, outputs}, values));
      add(stream.full(DType::F32, {outputs}, 0));
    }
    stream.flush();
  }

  [[nodiscard]] Tensor logits(const Tensor& x) const {
    return matmul(gelu(matmul(x, weights_[0]) + weights_[1]), weights_[2]) + weights_[3];
  }

  void learn(const Tensor& images, const Tensor& labels, double rate) {
    fc::Tape tape;
    const Tensor loss =
        -sum(where(stream_.arange(kClasses) == labels, log_softmax(logits(images)), 0)) / images.shape()[0];
    const std::vector<Tensor> gradients = tape.grad(loss, weights_);
    ++steps_;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      means_[i] = 0.9 * means_[i] + 0.1 * gradients[i];
      squares_[i] = 0.999 * squares_[i] + 0.001 * gradients[i] * gradients[i];
      const Tensor direction =
          means_[i] / (1 - std::pow(0.9, steps_)) / (sqrt(squares_[i] / (1 - std::pow(0.999, steps_))) + 1e-8);
      weights_[i] = weights_[i] - rate * (direction + 0.01 * weights_[i]);
    }
  }

 private:
  void add(const Tensor& weight) {
    weights_.push_back(weight);
    means_.push_back(stream_.full(DType::F32, weight.shape(), 0));
    squares_.push_back(stream_.full(DType::F32, weight.shape(), 0));
  }

  fc::Stream stream_;
  std::vector<Tensor> weights_;
  std::vector<Tensor> means_;
  std::vector<Tensor> squares_;
  int steps_ = 0;
};

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

}  // namespace

int main(int count, char** words) try {
  const int epochs = count > 1 ? std::stoi(words[1]) : 3;
  const std::string folder = count > 2 ? words[2] : "/usr/share/datasets/fashion-mnist";
  const Examples training(folder + "/train", 60'000);
  const Examples test(folder + "/t10k", 10'000);

  const fc::Cache cache;
  const Clock::time_point start = Clock::now();
  const fc::Stream stream(cache);
  Network network(stream);
  std::vector<double> step_ms;
  double first_step_ms = 0;
  std::set<std::int64_t> sizes_seen;
  std::size_t late_compiles = 0;
  std::int64_t early_bytes = 0;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (std::int64_t first = 0; first < training.count; first += kBatch) {
      const std::int64_t size = std::min(kBatch, training.count - first);
      const std::size_t compiles = cache.stats().compiles;
      const Clock::time_point step_start = Clock::now();
      {
        const auto [images, labels] = training.batch(stream, first, size);
        network.learn(images, labels, 2e-3 * (1 - (epoch + static_cast<double>(first) / 60'000) / epochs));
      }
      // All that is still held is the network's state: the forward pass, the backward pass and the update are one
      // fusion.
      stream.sync();
      if (step_ms.empty()) first_step_ms = milliseconds_since(start);
      step_ms.push_back(milliseconds_since(step_start));
      if (!sizes_seen.insert(size).second) late_compiles += cache.stats().compiles - compiles;
    }
    if (epoch == 0) early_bytes = stream.pooled_bytes();
  }
  const std::int64_t late_bytes = stream.pooled_bytes();

  const auto [images, labels] = test.batch(stream, 0, test.count);
  const Tensor accuracy = mean(cast(argmax(network.logits(images), {1}, true) == labels, DType::F32));
  std::sort(step_ms.begin(), step_ms.end());
  std::cout << "{\"accuracy\": " << accuracy.read<float>()[0] << ", \"first_step_ms\": " << first_step_ms
            << ", \"step_ms\": " << step_ms.at(step_ms.size() / 2) << ", \"compiles\": " << cache.stats().compiles
            << ", \"compiles_after_first_steps\": " << late_compiles
            << ", \"pooled_bytes_after_first_epoch\": " << early_bytes << ", \"pooled_bytes\": " << late_bytes << "}\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
