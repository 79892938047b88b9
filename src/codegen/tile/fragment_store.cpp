#include "codegen/tile/fragment_store.hpp"

#include "base/collections.hpp"
#include "codegen/emit/memory.hpp"

namespace fusion_cache::codegen {
namespace {

constexpr std::int64_t kPieceColumns = 64;
constexpr std::int64_t kStagingPitch = kStagingBytes / kFragment;

/// Stores a band of sums, a piece of its columns at a time.
class BandStore {
 public:
  BandStore(Emitter& emitter, const Fragments& sums, const Epilogue& epilogue, std::string staging, std::int64_t band)
      : emitter_(emitter),
        kernel_(emitter.kernel()),
        sums_(sums),
        epilogue_(epilogue),
        staging_(std::move(staging)),
        band_(band),
        columns_(sums.columns / std::ssize(epilogue.results)),
        width_(kernel_.spec().divides(2, epilogue.extent) ? 2 : 1) {}

  void write() {
    // Only a narrow float is worth staging: a pair of anything wider fills a quarter of a 32-byte sector.
    const bool stages = !epilogue_.partial && std::ranges::all_of(epilogue_.stores, [&](const plan::Store& store) {
      return ir::is_narrow_float(emitter_.nest().tensors[store.tensor]);
    });
    if (!stages) return store_pairs();
    for (std::int64_t half = 0; half < 2; ++half)
      rows_.push_back(epilogue_.rows.nearest(kernel_, sums_.row(band_, half)));
    std::vector<Site> sites = load_piece(0);
    for (std::int64_t first = 0; first < columns_; first += kPieceColumns) {
      const std::vector<std::vector<std::string>> words = compute_piece(first, sites);
      // These loads are in flight while the piece is stored.
      sites = load_piece(first + kPieceColumns);
      for (std::size_t i = 0; i < words.size(); ++i) store_piece(epilogue_.stores[i], first, words[i]);
    }
  }

 private:
  /// Of each result, from the pair's element `which` on.
  [[nodiscard]] std::vector<std::string> sums_at(const std::string& eighth, std::int64_t half,
                                                 std::int64_t which) const {
    return tabulated(std::ssize(epilogue_.results), [&](std::int64_t result) {
      const std::string own = result == 0 ? eighth : fmt::format("{} + {}", eighth, result * columns_ / 8);
      return vector_of(Vector{DType::F32, width_}.name(), width_,
                       [&](std::int64_t lane) { return sums_.at(band_, own, half, which + lane); });
    });
  }

  void store_pairs() {
    kernel_.unroll("j", columns_ / 8, [&](const std::string& eighth) {
      for (std::int64_t i = 0; i < 4; i += width_) {
        epilogue_.take(emitter_, sums_.row(band_, i / 2), fmt::format("{} + {}", sums_.column(eighth), i % 2), width_,
                       sums_at(eighth, i / 2, i % 2));
      }
    });
  }

  /// The sites of a piece, in the order of the lane's sums. Those past the end are computed as the last, and not
  /// stored.
  std::vector<Site> load_piece(std::int64_t first) {
    std::vector<Site> sites;
    for (std::int64_t column = first; column < std::min(first + kPieceColumns, columns_); column += 8) {
      const auto positions = tabulated(2 / width_, [&](std::int64_t which) {
        return epilogue_.columns.nearest(kernel_, fmt::format("{} + {}", sums_.column("0"), column + which), width_);
      });
      for (const std::string& row : rows_) {
        for (const std::string& position : positions)
          sites.push_back(epilogue_.batch.with(plan::Variable::Row, row)
                              .with_lanes(plan::Variable::Column, width_, position, true));
      }
    }
    emitter_.load_ahead(values_of(epilogue_.stores), sites);
    return sites;
  }

  /// For each store, a word for each pair.
  std::vector<std::vector<std::string>> compute_piece(std::int64_t first, const std::vector<Site>& sites) {
    const Vector type{DType::F32, width_};
    std::vector<std::vector<std::string>> elements(epilogue_.stores.size());
    std::int64_t position = first / 2;
    for (const Site& site : sites) {
      const std::vector<std::string> sums = sums_at(std::to_string(position / 4), position / 2 % 2, position % 2);
      for (std::size_t i = 0; i < sums.size(); ++i) emitter_.define(epilogue_.results[i], site, grouped(sums[i]));
      for (std::size_t i = 0; i < elements.size(); ++i) {
        const std::string value = emitter_.stored_value(epilogue_.stores[i], site);
        append(elements[i], tabulated(width_, [&](std::int64_t lane) { return type.lane(value, lane); }));
      }
      position += width_;
    }
    return tabulated(elements.size(), [&](std::size_t i) {
      const std::string pack = pack_function(kernel_.functions(), emitter_.nest().tensors[epilogue_.stores[i].tensor]);
      return tabulated(elements[i].size() / 2, [&](std::size_t pair) {
        return kernel_.let_word("pair", "{}({}, {})", pack, elements[i][2 * pair], elements[i][2 * pair + 1]);
      });
    });
  }

  /// The most elements that one access can store.
  std::int64_t run_of(const plan::Store& store) {
    std::int64_t run = kChunk;
    while (run > 1 && !(kernel_.spec().divides(run, epilogue_.extent) &&
                        emitter_.is_one_access(store.tensor, store.address,
                                               Site().with_lanes(plan::Variable::Column, run, "", true))))
      run /= 2;
    return run;
  }

  /// The pairs go through local memory, so that neighbouring lanes store neighbouring runs of a row.
  void store_piece(const plan::Store& store, std::int64_t first, const std::vector<std::string>& words) {
    const std::string& lane = sums_.place.lane;
    const std::int64_t length = std::ssize(words) * 4;
    for (std::int64_t i = 0; i < std::ssize(words); ++i) {
      const std::string address = fmt::format("{0} + {1} / 4 * {2} + {1} % 4 * 4 + {3}", staging_, lane, kStagingPitch,
                                              i % 2 * 8 * kStagingPitch + i / 2 * 16);
      kernel_.line("{} = {};", in_local_memory({DType::U32}, address), words[static_cast<std::size_t>(i)]);
    }
    kernel_.statement(ptx::bar_warp_sync());
    {
      const std::int64_t run = run_of(store);
      const Vector moved = run == 1 ? Vector{DType::U16} : Vector{DType::U32, run / 2};
      const std::string step = kernel_.fresh("step");
      kernel_.line("#pragma unroll{}", run == kChunk ? "" : " 8");
      const auto loop =
          kernel_.block("for (uint {0} = 0; {0} < {1}; ++{0})", step, kFragment * length / run / ptx::kWarp);
      const std::string at = kernel_.let_word("at", "({} * {} + {}) * {}", step, ptx::kWarp, lane, run);
      const std::string row = kernel_.let_index("row", "{} + {} + {} + {} / {}", epilogue_.rows.first, sums_.place.top,
                                                band_ * sums_.place.band_step, at, length);
      const std::string column = kernel_.let_index("column", "{} + {} + {} + {} % {}", epilogue_.columns.first,
                                                   sums_.place.left, first, at, length);
      const std::string bits = kernel_.fresh("bits");
      kernel_.line("const {} {} = {};", moved.storage_name(), bits,
                   in_local_memory(moved, fmt::format("{0} + {1} / {2} * {3} + {1} % {2} * 2", staging_, at, length,
                                                      kStagingPitch)));
      const auto is_inside = kernel_.only_if({epilogue_.rows.holds(row), epilogue_.columns.holds(column)});
      const Site site = epilogue_.batch.with(plan::Variable::Row, row).with(plan::Variable::Column, column);
      kernel_.line("*(global {}*)&{} = {};", moved.storage_name(), emitter_.element(store.tensor, store.address, site),
                   bits);
    }
    kernel_.statement(ptx::bar_warp_sync());
  }

  Emitter& emitter_;
  KernelWriter& kernel_;
  const Fragments& sums_;
  const Epilogue& epilogue_;
  std::string staging_;
  std::int64_t band_;
  std::int64_t columns_;  // of each result
  std::int64_t width_;    // of a site
  std::vector<std::string> rows_;
};

}  // namespace

void store_fragments(Emitter& emitter, const Fragments& sums, const Epilogue& epilogue, const std::string& staging) {
  for (std::int64_t band = 0; band < sums.bands; ++band) {
    const std::string top =
        fmt::format("{} + {} + {}", epilogue.rows.first, sums.place.top, band * sums.place.band_step);
    const auto has_rows = emitter.kernel().only_if({epilogue.rows.holds(top)});
    BandStore(emitter, sums, epilogue, staging, band).write();
  }
}

}  // namespace fusion_cache::codegen
