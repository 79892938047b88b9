#include "base/collections.hpp"
#include "base/text.hpp"
#include "html.hpp"
#include "profile_formats.hpp"

namespace fusion_cache::cli {
namespace {

constexpr std::string_view kProfileStyle = R"(body { max-width: 76rem; }
h1, h2, code, summary { overflow-wrap: anywhere; }
h1 { margin-bottom: 0; }
code { font-size: 13px; }
small, .quiet { opacity: .7; }
.figures { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem; margin: 1rem 0; }
.figures b { display: block; font-size: 1.4rem; line-height: 1.2; }
.caveat { padding: .3rem .8rem; border-left: 3px solid var(--bad); background: var(--faint); }
.timeline { position: relative; height: 2.6rem; background: var(--faint); }
.timeline a { position: absolute; height: 100%; box-shadow: inset -1px 0 #0004; }
.timeline a:hover { filter: brightness(1.25); }
.axis { display: flex; margin-bottom: 1rem; font-size: 12px; opacity: .7; }
.axis span { flex: 2; text-align: center; }
.axis :first-child { flex: 1; text-align: left; }
.axis :last-child { flex: 1; text-align: right; }
.rows { overflow-x: auto; }
td { vertical-align: baseline; white-space: nowrap; }
td:last-child { width: 100%; min-width: 18rem; white-space: normal; }
tr:target { background: var(--faint); }
.gauge { display: inline-block; width: 4rem; height: .7em; margin-right: .5em; background: var(--faint); }
.gauge .bar { display: block; }
.key { width: .7em; }
.share { display: inline-block; width: 3.6em; }
.untuned { color: var(--bad); }
summary { cursor: pointer; }
details ul { max-height: 22rem; margin: .3rem 0; padding-left: 1.1rem; overflow-y: auto; }
)";

/// The slowest rows differ the most, and all read well on light and dark.
std::string_view colour_of(std::size_t row) {
  constexpr std::array kColours{"#2f7bd9", "#e8912d", "#3aa675", "#c65fb0", "#d4b72c",
                                "#4fb8cf", "#8b6fd6", "#d9695f", "#8fae3c", "#a9805b"};
  return row < kColours.size() ? kColours.at(row) : "#8a93a0";
}

std::string gauge(double share, std::string_view colour) {
  return fmt::format(R"(<span class="gauge"><span class="bar" style="width:{:.1f}%;background:{}"></span></span>)",
                     100 * std::min(share, 1.0), colour);
}

std::string headline_figures(const Profile& profile) {
  std::string html = R"(<div class="figures">)";
  for (const auto& [figure, meaning] :
       {std::pair(format_duration(profile.model_ns), std::string("an ordinary launch")),
        {format_duration(profile.kernels_ns), "in " + counted(profile.calls.size(), "kernel")},
        {format_duration(profile.gaps_ns), "in the gaps between them"},
        {percent_of(profile.untuned_share()), "of the time is untuned"}})
    html += fmt::format("<div><b>{}</b><small>{}</small></div>", figure, meaning);
  return html + "</div>\n";
}

std::string timeline(const Profile& profile, std::size_t number) {
  constexpr std::size_t kOriginsInTip = 8;
  std::string html = R"(<div class="timeline" role="group" aria-label="The kernels in their order">)";
  for (const Profile::Call& call : profile.calls) {
    std::string tip = profile.rows[call.row].name + ", " + format_duration(call.time_ns);
    for (std::size_t i = 0; i < std::min(call.origins.size(), kOriginsInTip); ++i) tip += "\n" + call.origins[i].place;
    if (call.origins.size() > kOriginsInTip) tip += fmt::format("\nand {} more", call.origins.size() - kOriginsInTip);
    html += fmt::format(R"(<a href="#k{}-{}" style="left:{:.3f}%;width:{:.3f}%;background:{}" title="{}"></a>)", number,
                        call.row, 100 * profile.share(call.start_ns), 100 * profile.share(call.time_ns),
                        colour_of(call.row), escaped(tip));
  }
  html += "</div>\n<div class=\"axis\"><span>0</span>";
  for (int tick = 1; tick <= 4; ++tick)
    html += fmt::format("<span>{}</span>", format_duration(profile.total_ns() * tick / 4));
  return html + "</div>\n";
}

std::string origins_cell(const Profile::Row& row) {
  const std::size_t count = row.origins.size();
  std::string html =
      fmt::format("<details><summary>{}{}</summary><ul>", count == 0 ? "unknown" : escaped(row.origins[0].place),
                  count > 1 ? fmt::format(" <small>+{}</small>", count - 1) : "");
  for (const auto& [place, text] : row.origins)
    html += fmt::format(R"(<li>{} <code class="quiet">{}</code>)", escaped(place), escaped(text));
  html += fmt::format("</ul><code>{}</code>", escaped(row.config));
  if (row.bytes > 0) {
    html += fmt::format("<br><small>A call needs {}{}.</small>", format_bytes(row.bytes),
                        row.flops > 0 ? fmt::format(" and {} MFLOP", std::ceil(row.flops / 1e3) / 1e3) : "");
  }
  return html + "</details>";
}

std::string kernel_table(const Profile& profile, std::size_t number) {
  std::string html = R"(<div class="rows"><table><tr><th>Share<th class="number">Time<th class="number">Calls)"
                     R"(<th>Kernel<th>Limit<th>Tuned<th>From)";
  const auto time_cells = [&](double time_ns, std::string_view colour) {
    return fmt::format(R"(<td>{}<span class="share number">{}</span><td class="number">{})",
                       gauge(profile.share(time_ns), colour), percent_of(profile.share(time_ns)),
                       format_duration(time_ns));
  };
  for (std::size_t i = 0; i < profile.rows.size(); ++i) {
    const Profile::Row& row = profile.rows[i];
    html += fmt::format("\n<tr id=\"k{}-{}\">{}", number, i, time_cells(row.time_ns, colour_of(i)));
    html += fmt::format(R"(<td class="number">{}<td><span class="bar key" style="background:{}"></span>{} )", row.calls,
                        colour_of(i), escaped(row.name));
    html += fmt::format("<small>{}</small><td>{}{}", escaped(row.family()), gauge(row.share_of_limit(), "#8a93a0"),
                        row.describe_limit());
    html += (row.is_tuned ? "<td>yes<td>" : R"(<td class="untuned">no<td>)") + origins_cell(row);
  }
  if (profile.gaps_ns > 0)
    html += "\n<tr>" + time_cells(profile.gaps_ns, "#8886") + R"(<td><td colspan="4">gaps between kernels)";
  return html + "</table></div>\n";
}

std::string profile_section(const Profile& profile, std::size_t number) {
  std::string html = fmt::format("<h2>{}</h2>\n", escaped(profile.label()));
  if (profile.calls.empty()) return html + fmt::format("<p>{}</p>\n", profile.summary());
  html += headline_figures(profile) + timeline(profile, number) + kernel_table(profile, number) +
          fmt::format("<p>{}</p>\n", profile.summary());
  for (const std::string& caveat : profile.caveats()) html += fmt::format("<p class=\"caveat\">{}</p>\n", caveat);
  if (!profile.tune_command.empty())
    html += fmt::format("<p>To tune it: <code>{}</code></p>\n", escaped(profile.tune_command));
  return html;
}

}  // namespace

std::string profile_page(const Profiles& profiles) {
  std::string page = page_head("Profile of " + profiles.file, kProfileStyle);
  page += fmt::format("<p class=\"quiet\">On {}. Its limits: {}.</p>\n", escaped(profiles.device),
                      profiles.describe_limits());
  for (std::size_t i = 0; i < profiles.sections.size(); ++i) page += profile_section(profiles.sections[i], i);
  return page +
         "<p class=\"quiet\">A kernel's limit is the time that its bytes or its arithmetic need at best, whichever is "
         "longer, as a share of its own. Tensors that fit in a cache can pass 100%. Point at the timeline for a call, "
         "and "
         "open a row for all its origins and its configuration.</p>\n</html>\n";
}

}  // namespace fusion_cache::cli
