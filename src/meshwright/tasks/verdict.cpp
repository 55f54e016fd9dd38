#include "meshwright/tasks/verdict.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/tasks/unmodelled.h"

namespace meshwright {
namespace {

bool could_change(Bearing bearing, Verdict verdict) {
  switch (bearing) {
    case Bearing::less_memory: return verdict == Verdict::does_not_fit;
    case Bearing::more_memory: return verdict == Verdict::ok;
    case Bearing::memory: return verdict != Verdict::refused;
    case Bearing::everything: return true;
    case Bearing::none: break;
  }
  return false;
}

/// Whether a job that fits still does with all that may be added, or one that does not fit still
/// does not with all that may be taken away.
bool holds_throughout(const Prediction& prediction, const Setting& setting,
                      const MemoryReach& reach) {
  const auto change = [&](double share) { return prediction.fits ? share : -std::min(share, 1.0); };
  const double room = setting.cluster.device.memory_gib - setting.job.memory_headroom_gib;
  const bool fits = std::ranges::all_of(prediction.memory_by_rank, [&](const RankMemory& rank) {
    const double difference = change(reach.weights) * rank.weights_gib +
                              change(reach.gradients) * rank.gradients_gib +
                              change(reach.optimizer) * rank.optimizer_gib +
                              change(reach.activations) * (rank.activations_gib + rank.logits_gib);
    // Part of the reserve is slack, which goes with what is allocated.
    const double reserve = rank.reserve_gib * std::min(1 + difference / rank.peak_gib, 1.0);
    return rank.peak_gib + difference + (difference < 0 ? reserve : rank.reserve_gib) <= room;
  });
  return fits == prediction.fits;
}

Prediction memory_with_vocabulary(const CheckResult& result, int vocabulary) {
  Setting setting = result.setting;
  setting.model.vocab = vocabulary;
  return estimator_of(setting).predict_memory(result.strategy);
}

/// For a job that fits with the least of the usual ones, and not with the most.
std::string describe_largest_vocabulary(const CheckResult& result) {
  constexpr int kStep = 1000;
  int fitting = kLeastUsualVocabulary / kStep;
  int too_many = kMostUsualVocabulary / kStep + 1;
  while (too_many - fitting > 1) {
    const int steps = std::midpoint(fitting, too_many);
    (memory_with_vocabulary(result, steps * kStep).fits ? fitting : too_many) = steps;
  }
  return fmt::format("the job fits only with one of up to {} tokens",
                     with_commas(int64_t{fitting} * kStep));
}

class VerdictWeigher {
 public:
  VerdictWeigher(std::vector<Unmodelled> unmodelled, CheckResult& result)
      : unmodelled_(std::move(unmodelled)), result_(result), launch_(result.launch) {}

  void run() && {
    if (result_.current) closest_ = result_.current->prediction;
    result_.verdict = !closest_        ? Verdict::refused
                      : closest_->fits ? Verdict::ok
                                       : Verdict::does_not_fit;
    const bool hangs_on_vocabulary = launch_.vocabulary_is_assumed && weigh_vocabulary();
    if (launch_.is_fragment) weigh_missing_command();
    if (launch_.length_is_a_cap) weigh_sample_lengths();
    if (launch_.measured.out_of_memory) weigh_logged_error(*launch_.measured.out_of_memory);
    if (launch_.slips.empty()) {
      sort_out_unmodelled();
      if (hangs_on_vocabulary) ask_for_vocabulary();
      if (!result_.unmodelled.empty()) result_.verdict = Verdict::cannot_tell;
      add_questions(result_);
    } else {
      refuse_for_slips();
    }
    // The assumptions have the lengths' own sentence.
    std::erase_if(result_.disregarded,
                  [&](const Unmodelled& one) { return one.name == cap_name_; });
    append(result_.warnings, describe_unmodelled(result_.disregarded));
  }

 private:
  /// Returns whether the usual ones give different verdicts.
  bool weigh_vocabulary() {
    bool differs = false;
    if (closest_) {
      const Prediction extreme = memory_with_vocabulary(
          result_, closest_->fits ? kMostUsualVocabulary : kLeastUsualVocabulary);
      differs = extreme.fits != closest_->fits;
      if (!differs) closest_ = extreme;
    }
    result_.assumptions.insert(
        result_.assumptions.begin(),
        fmt::format("The launch does not state its vocabulary, so the figures are for {} tokens{} "
                    "(--set vocab-size=N).",
                    with_commas(kUsualVocabulary),
                    differs ? ""
                            : fmt::format("; the verdict is the same from {} to {}",
                                          with_commas(kLeastUsualVocabulary),
                                          with_commas(kMostUsualVocabulary))));
    return differs;
  }

  void ask_for_vocabulary() {
    const std::string bound = describe_largest_vocabulary(result_);
    if (result_.unmodelled.empty()) {
      throw Error("the launch does not state --vocab-size, and " + bound,
                  "give --set vocab-size=N, or --model MODEL");
    }
    result_.unmodelled.push_back({.name = "the vocabulary",
                                  .reason = "it is not stated, and " + bound,
                                  .question = "How large is the vocabulary (--set vocab-size=N)?"});
  }

  /// It can add a flag that is lacking, but would not restate a size.
  void weigh_missing_command() {
    const bool lacks_flags = result_.verdict == Verdict::refused &&
                             std::ranges::all_of(result_.problems, [](const Problem& problem) {
                               return problem.fix.starts_with("add ");
                             });
    unmodelled_.push_back({.name = "the command that takes these flags",
                           .reason = "it is not in this file, and may add flags of its own",
                           .bearing = lacks_flags ? Bearing::everything : Bearing::none,
                           .question = "Which script takes these flags? Check that one."});
  }

  void weigh_sample_lengths() {
    const auto spelling = launch_.spellings.find("seq-length");
    cap_name_ = spelling == launch_.spellings.end() ? "the sequence length" : spelling->second;
    const std::string worst_case = fmt::format(
        "it is only a cap, and the figures are the worst case, in which every sample is {} tokens "
        "long",
        with_commas(result_.setting.job.seq_length));
    result_.assumptions.insert(result_.assumptions.begin(),
                               fmt::format("As for {}, {}.", cap_name_, worst_case));
    const std::optional<int> longest = result_.longest_seq_length;
    unmodelled_.insert(
        unmodelled_.begin(),
        {cap_name_,
         worst_case +
             (longest ? fmt::format("; samples of up to {} fit", with_commas(*longest)) : ""),
         Bearing::less_memory, MemoryReach{.activations = 1}, "How long is the longest sample?"});
  }

  /// What else holds memory on the device that failed, as far as the error tells.
  std::string explain_logged_error(const LoggedOutOfMemory& error) const {
    const double device_gib = result_.setting.cluster.device.memory_gib;
    if (error.capacity_gib && *error.capacity_gib < 0.95 * device_gib) {
      return fmt::format("Its device had {:.1f} GiB, and {} has {:.1f}", *error.capacity_gib,
                         result_.setting.cluster.device.name, device_gib);
    }
    if (!error.allocated_gib) return "Trust the log";
    const double elsewhere =
        error.capacity_gib.value_or(0) - error.free_gib.value_or(0) - *error.allocated_gib;
    const bool is_crowded = error.free_gib && elsewhere > 0.25 * device_gib;
    return fmt::format(
        "PyTorch had allocated {:.1f} GiB{}", *error.allocated_gib,
        is_crowded ? fmt::format(", so another process or fragments held {:.1f} GiB", elsewhere)
                   : ", so trust the log");
  }

  void weigh_logged_error(const LoggedOutOfMemory& error) {
    const std::string name = fmt::format("the log's out-of-memory error on line {}", error.line);
    const int ranks = result_.setting.cluster.size();
    if (launch_.is_changed_by_user || launch_.world_size.value_or(ranks) != ranks) {
      result_.notes.push_back(fmt::format(
          "The job that is checked is not the one that ran out of memory on line {} of the log: {}",
          error.line, error.text));
    } else if (result_.verdict == Verdict::ok && result_.current) {
      unmodelled_.insert(
          unmodelled_.begin(),
          {.name = name,
           .reason = fmt::format(
               "the run ran out of memory, though {:.1f} GiB are predicted and would fit. {}",
               result_.current->prediction.peak_memory_gib, explain_logged_error(error)),
           .question = "Did the run have the whole memory of this kind of device to itself? If so, "
                       "the job does not fit."});
      result_.notes.push_back(fmt::format("Line {} of the log: {}", error.line, error.text));
    } else {
      result_.notes.push_back(fmt::format(
          "The run did run out of memory, on line {} of the log: {}", error.line, error.text));
      is_confirmed_ = result_.verdict == Verdict::does_not_fit;
    }
  }

  void sort_out_unmodelled() {
    const auto bears = [&](const Unmodelled& one) {
      return !is_confirmed_ && could_change(one.bearing, result_.verdict);
    };
    // Those with a bound count together.
    MemoryReach total;
    for (const Unmodelled& one : unmodelled_) {
      const MemoryReach reach = bears(one) ? one.reach.value_or(MemoryReach()) : MemoryReach();
      total = {total.weights + reach.weights, total.gradients + reach.gradients,
               total.optimizer + reach.optimizer, total.activations + reach.activations};
    }
    const bool is_safe = closest_ && holds_throughout(*closest_, result_.setting, total);
    for (Unmodelled& one : unmodelled_) {
      const bool matters = bears(one) && !(one.reach && is_safe);
      (matters ? result_.unmodelled : result_.disregarded).push_back(std::move(one));
    }
  }

  void refuse_for_slips() {
    std::vector<Problem> slips;
    for (const Slip& slip : launch_.slips) {
      const std::string file = slip.file.empty() ? "" : slip.file + (slip.line == 0 ? ": " : ", ");
      const std::string line = slip.line == 0 ? "" : fmt::format("line {}: ", slip.line);
      slips.push_back({file + line + slip.message, slip.fix});
    }
    result_.problems.insert(result_.problems.begin(), slips.begin(), slips.end());
    result_.disregarded = std::move(unmodelled_);
    result_.verdict = Verdict::refused;
  }

  std::vector<Unmodelled> unmodelled_;
  CheckResult& result_;
  const Launch& launch_;
  /// Of the predictions that give the verdict, the one that comes closest to another.
  std::optional<Prediction> closest_;
  std::string cap_name_;
  bool is_confirmed_ = false;  ///< By the log.
};

}  // namespace

void settle_verdict(std::vector<Unmodelled> unmodelled, CheckResult& result) {
  VerdictWeigher(std::move(unmodelled), result).run();
}

}  // namespace meshwright
