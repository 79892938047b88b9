#include "report.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "html.hpp"

namespace fusion_cache::cli {
namespace {

constexpr std::string_view kPlotStyle =
    R"(pre { overflow-x: auto; padding: 1rem; font-size: 13px; background: var(--faint); }
svg { width: 100%; font-size: 12px; fill: currentColor; }
svg .grid { stroke: var(--faint); }
svg .default { stroke: currentColor; stroke-dasharray: 4 4; opacity: .6; }
svg .best { stroke: var(--accent); stroke-width: 2; fill: none; }
svg circle { opacity: .45; }
svg circle.failed { fill: var(--bad); opacity: 1; }
svg circle.winner { fill: var(--accent); opacity: 1; }
)";

/// Trials from left to right, and their times on a logarithmic scale. Failures stand along the top.
class Plot {
 public:
  explicit Plot(const Contents::Search& search)
      : trials_(search.trials),
        tuning_(*search.tuning),
        fastest_(tuning_.time_ns),
        slowest_(std::max(tuning_.time_ns, tuning_.default_ns)) {
    for (const store::Trial& trial : trials_) {
      if (trial.is_right()) fastest_ = std::min(fastest_, trial.time_ns());
      slowest_ = std::max(slowest_, trial.time_ns());
    }
    slowest_ = std::clamp(slowest_, 1.2 * fastest_, std::max(20 * fastest_, tuning_.default_ns));
  }

  [[nodiscard]] std::string svg() const {
    std::string text = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="The time of each trial">)",
                                   kRight + 20, kBottom + 30);
    for (int tick = 0; tick <= 3; ++tick) {
      const double time = fastest_ * std::pow(slowest_ / fastest_, tick / 3.0);
      text += level("grid", time) + fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", kLeft - 14,
                                                y(time) + 4, format_duration(time));
    }
    if (tuning_.default_ns > 0) text += level("default", tuning_.default_ns);
    text +=
        fmt::format(R"(<text x="{0}" y="{2}">trial 1</text><text x="{1}" y="{2}" text-anchor="end">trial {3}</text>)",
                    kLeft, kRight, kBottom + 24, trials_.size());
    return text + best_so_far() + points() + "</svg>\n";
  }

 private:
  static constexpr int kLeft = 76;
  static constexpr int kRight = 920;
  static constexpr int kTop = 26;
  static constexpr int kBottom = 190;

  [[nodiscard]] double x(std::size_t trial) const {
    return std::lerp(kLeft, kRight,
                     static_cast<double>(trial) / std::max(1.0, static_cast<double>(trials_.size()) - 1));
  }
  [[nodiscard]] double y(double time) const {
    return std::lerp(kBottom, kTop, std::min(1.0, std::log(time / fastest_) / std::log(slowest_ / fastest_)));
  }
  [[nodiscard]] std::string level(std::string_view style, double time) const {
    return fmt::format(R"(<line class="{0}" x1="{1}" x2="{2}" y1="{3:.1f}" y2="{3:.1f}"/>)", style, kLeft, kRight,
                       y(time));
  }

  [[nodiscard]] std::string best_so_far() const {
    std::string path;
    double best = HUGE_VAL;
    for (std::size_t i = 0; i < trials_.size(); ++i) {
      if (!trials_[i].is_right() || trials_[i].time_ns() >= best) continue;
      best = trials_[i].time_ns();
      path +=
          path.empty() ? fmt::format("M{:.1f} {:.1f}", x(i), y(best)) : fmt::format("H{:.1f}V{:.1f}", x(i), y(best));
    }
    return path.empty() ? "" : fmt::format(R"(<path class="best" d="{}H{}"/>)", path, kRight);
  }

  [[nodiscard]] std::string points() const {
    std::string text;
    for (std::size_t i = 0; i < trials_.size(); ++i) {
      const store::Trial& trial = trials_[i];
      const bool won = trial.config == tuning_.config;
      const std::string result = trial.is_right()
                                     ? format_duration(trial.time_ns())
                                     : fmt::format("{}: {}", name_of(trial.outcome), trial.detail.substr(0, 200));
      text += fmt::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}</title></circle>)",
                          won                ? "winner"
                          : trial.is_right() ? ""
                                             : "failed",
                          x(i), trial.is_right() ? y(trial.time_ns()) : kTop - 16, won ? 6 : 3,
                          escaped(trial.config + "\n" + result));
    }
    return text;
  }

  const std::vector<store::Trial>& trials_;
  const store::Tuning& tuning_;
  double fastest_;
  double slowest_;
};

/// Tensors that fit in a cache can pass 100%.
double share_of_bandwidth(const store::Tuning& tuning) {
  return tuning.bandwidth > 0 && tuning.time_ns > 0 ? 100 * tuning.bytes / tuning.time_ns / tuning.bandwidth : 0;
}

std::string summary_row(const Contents::Search& search) {
  const store::Tuning& tuning = *search.tuning;
  return fmt::format(
      R"(<tr><td><a href="#k{0}">{1}</a><td>{2}<td class="number">{3}<td class="number">{4}<td class="number">{5}<td><span class="bar" style="width:{6:.0f}px"></span>{7:.0f}%)"
      "\n",
      tuning.address().key.hex(), escaped(tuning.name), escaped(tuning.device), search.trials.size(),
      format_duration(tuning.time_ns), speedup(tuning.default_ns, tuning.time_ns),
      std::min(share_of_bandwidth(tuning), 100.0), share_of_bandwidth(tuning));
}

std::string section(const Contents::Search& search, store::Store& store) {
  const store::Tuning& tuning = *search.tuning;
  const std::string rival =
      tuning.rival_ns > 0 ? fmt::format(" CLBlast's best takes {}.", format_duration(tuning.rival_ns)) : "";
  return fmt::format(
      "<h2 id=\"k{}\">{}</h2>\n<p><code>{}</code> takes {} on {}; the default takes "
      "{}.{}</p>\n{}<details><summary>Source</summary><pre>{}</pre></details>\n",
      tuning.address().key.hex(), escaped(tuning.name), escaped(tuning.config), format_duration(tuning.time_ns),
      escaped(tuning.device), duration_or_dash(tuning.default_ns), rival, Plot(search).svg(),
      escaped(source_text(store, tuning.source)));
}

}  // namespace

std::string html_report(const Contents& contents, store::Store& store) {
  const std::vector<const Contents::Search*> searches = contents.tuned();
  std::string page = page_head("fusion-cache report", kPlotStyle);
  if (searches.empty()) return page + "<p>Nothing in this cache is tuned.</p>\n</html>\n";
  page +=
      R"(<table><tr><th>Kernel<th>Device<th class="number">Trials<th class="number">Time<th class="number">Gain over default<th>Share of a copy's bandwidth)"
      "\n";
  for (const Contents::Search* search : searches) page += summary_row(*search);
  page +=
      "</table>\n<p>In each plot, a dot is a trial, the large one is the winner, and red ones failed. The solid line "
      "is the best time so far, and the dashed one is the default. Point at a dot for its configuration.</p>\n";
  for (const Contents::Search* search : searches) page += section(*search, store);
  return page + "</html>\n";
}

}  // namespace fusion_cache::cli
