#include <algorithm>

#include "meshwright/repair/changes.h"
#include "meshwright/report/axes.h"
#include "meshwright/report/plan_cards.h"
#include "meshwright/report/plan_summary.h"
#include "meshwright/report/sharding_summary.h"

namespace meshwright::report {
namespace {

Html ranking_row(const Alternative& alternative, size_t index, bool has_sharding) {
  const Strategy& strategy = alternative.plan.strategy;
  const Prediction& prediction = alternative.plan.prediction;
  const bool experts = alternative.setting.model.experts.has_value();
  const Html note =
      alternative.note.empty()
          ? Html()
          : html(
                R"(<tr class="remark"><td></td><td class="words" colspan="12"><small>{}</small></td></tr>)",
                alternative.note);
  return html(
      R"(<tbody{}><tr><td><button class="dot{}">{}</button></td><td><b>{}</b></td><td>{:.1f}</td>)"
      R"(<td>{:.1f}%</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td>{}<td>{}</td><td>{}</td>)"
      R"({}<td class="words">{}</td></tr>{}</tbody>)",
      picks(plan_key(index), index == 0), prediction.fits ? "" : " over", alternative.label,
      format_seconds(prediction.step_seconds), alternative.needed_gib(), 100 * prediction.mfu,
      strategy.tp, strategy.cp, strategy.pp,
      strategy.schedule == PipelineSchedule::one_f_one_b
          ? fmt::to_string(strategy.vpp)
          : fmt::format("{} {}", name_of(strategy.schedule), strategy.vpp),
      experts ? html("<td>{}</td>", strategy.ep) : Html(), strategy.dp, strategy.micro_batch,
      has_sharding ? html("<td>{}</td>", describe_sharding(alternative.setting.job, strategy))
                   : Html(),
      describe_recompute(strategy), note);
}

/// Holds every value with a margin, and is at least a tenth of the largest wide.
Scale scale_around(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  const double margin = 0.15 * std::max(most - least, 0.1 * most);
  return {std::max(0.0, least - margin), most + margin};
}

Html time_against_memory(const std::vector<Alternative>& alternatives) {
  constexpr double kHeight = 190;
  const double limit = alternatives.front().setting.cluster.device.memory_gib;
  std::vector gib{limit};
  std::vector<double> seconds;
  for (const Alternative& alternative : alternatives) {
    gib.push_back(alternative.needed_gib());
    seconds.push_back(alternative.plan.prediction.step_seconds);
  }
  const Scale across = scale_around(gib);
  const Scale up = scale_around(seconds);
  Html marks = horizontal_axis(across, kHeight, "memory of the fullest rank, GiB");
  for (const double value : up.ticks()) {
    marks += html(R"(<line class="grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                  R"(<text class="left" x="-8" y="{0:.2f}%">{1:.4g}</text>)",
                  100 - up.percent(value), value);
  }
  marks += html(R"(<text class="left" x="-8" y="-12">step, s</text>)") +
           memory_limit(across, kHeight, limit);
  // The best is drawn last, so that no other covers it.
  for (size_t index = alternatives.size(); index-- > 0;) {
    const Alternative& alternative = alternatives[index];
    marks += html(R"(<g class="point{0}"{1}><circle cx="{2:.2f}%" cy="{3:.2f}%" r="11"/>)"
                  R"(<text class="middle" x="{2:.2f}%" y="{3:.2f}%">{4}</text></g>)",
                  alternative.plan.prediction.fits ? "" : " over",
                  picks(plan_key(index), index == 0), across.percent(alternative.needed_gib()),
                  100 - up.percent(seconds[index]), alternative.label);
  }
  return chart(kHeight, "Step time against memory for each row of the table", marks);
}

}  // namespace

Html ranking_card(const std::vector<Alternative>& alternatives, std::string_view title,
                  const std::string& remark) {
  const bool has_sharding = std::ranges::any_of(alternatives, [](const Alternative& one) {
    return is_sharding_notable(one.setting.job, one.plan.strategy);
  });
  Html rows;
  for (size_t index = 0; index < alternatives.size(); ++index)
    rows += ranking_row(alternatives[index], index, has_sharding);
  const Html table = html(
      R"(<div class="scroll"><table><thead><tr><th></th><th>Step</th><th>GiB</th><th>MFU</th><th>TP</th>)"
      R"(<th>CP</th><th>PP</th><th>VPP</th>{}<th>DP</th><th title="micro-batch size">MBS</th>)"
      R"({}<th class="words">Recompute</th></tr></thead>{}</table></div>)",
      alternatives.front().setting.model.experts ? html("<th>EP</th>") : Html(),
      has_sharding ? html("<th>Sharding</th>") : Html(), rows);
  return card(title, "Pick a row or a dot, and the whole page shows it. " + remark,
              html(R"(<div class="ranking">{}{}</div>)", table, time_against_memory(alternatives)),
              /*wide=*/true);
}

}  // namespace meshwright::report
