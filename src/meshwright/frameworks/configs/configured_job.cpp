#include "meshwright/frameworks/configs/configured_job.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/launch_size.h"
#include "meshwright/frameworks/megatron/read/script_flags.h"
#include "meshwright/frameworks/megatron/read/swift_dialect.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

using WordAt = Words::const_iterator;

constexpr const char* kPrimusOverrides = "modules.pre_trainer.overrides.";

constexpr std::array kMegatronSizeKeys = {
    "tensor_model_parallel_size", "pipeline_model_parallel_size", "expert_model_parallel_size",
    "context_parallel_size", "micro_batch_size"};

constexpr std::array kSwiftKeys = {"tuner_type", "train_type", "max_length", "rlhf_type",
                                   "dataset"};

bool has_any_key(const Config& config, std::span<const char* const> keys) {
  return std::ranges::any_of(keys, [&](const char* key) { return config.find(key) != nullptr; });
}

/// Other trainers have a micro_batch_size too.
bool has_megatron_leaf(const Config& config) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(
        config.entries(), [&](const ConfigEntry& entry) { return entry.key.ends_with(ending); });
  };
  return has("_model_parallel_size") || (has("micro_batch_size") && has("seq_length"));
}

bool has_flag_keys(const Config& config) {
  return std::ranges::any_of(config.entries(), [](const ConfigEntry& entry) {
    return is_flag_word(entry.leaf()) && count_main_flags({entry.leaf()}) > 0;
  });
}

ConfigTool tool_of_keys(const Config& config) {
  using enum ConfigTool;
  const auto has = [&](const char* prefix) { return config.has_prefix(prefix); };
  if (has_flag_keys(config)) return flags;
  if (has("modules.pre_trainer.") || has("modules.post_trainer.")) return primus;
  if (has("actor_rollout_ref.")) return verl;
  if (has("model.") && (has("train.") || has("ddp.") || has("dataset."))) return bridge;
  if (has("cutoff_len") || has("finetuning_type")) return factory;
  if (config.find("model") != nullptr && has_any_key(config, kSwiftKeys)) return swift;
  if (has("per_device_train_batch_size")) return trainer;
  return has_megatron_leaf(config) ? keys : none;
}

/// The word after `program task`, for any of the tasks.
std::optional<WordAt> after_task(const Words& words, std::string_view program,
                                 std::initializer_list<std::string_view> tasks) {
  const auto found = std::ranges::adjacent_find(words, [&](const auto& first, const auto& task) {
    return file_name_of(first) == program && std::ranges::count(tasks, task) > 0;
  });
  return found == words.end() ? std::nullopt : std::optional(found + 2);
}

bool is_swift_script(const std::string& word) {
  return word.ends_with("swift/cli/sft.py") || word.ends_with("swift/cli/pt.py") ||
         word.ends_with("swift/cli/rlhf.py");
}

bool is_primus_program(const std::string& word) {
  const std::string_view program = file_name_of(word);
  return program == "primus-cli" || program == "primus" || word.ends_with("primus/cli/main.py") ||
         program.starts_with("run_slurm_pretrain") || program.starts_with("run_local_pretrain");
}

struct ToolCall {
  ConfigTool tool = ConfigTool::none;
  WordAt arguments;  ///< The first that is the tool's own, and not its launcher's.
};

std::optional<ToolCall> named_tool(const Words& words) {
  using enum ConfigTool;
  if (const auto at = after_task(words, "swift", {"sft", "pt", "rlhf"})) return {{swift, *at}};
  if (const auto at = after_task(words, "megatron", {"sft", "pt", "rlhf"})) {
    // Without a file, its options are Megatron's flags.
    const bool has_file = std::any_of(*at, std::min(*at + 2, words.end()), [](const auto& word) {
      return word.ends_with(".yaml") || word.ends_with(".yml") || word == "--config";
    });
    const bool leads_with_file = *at != words.end() && names_config_file(**at);
    return has_file || leads_with_file ? ToolCall{swift, *at} : ToolCall();
  }
  for (const char* program : {"llamafactory-cli", "lmf", "llamafactory.cli"}) {
    if (const auto at = after_task(words, program, {"train"})) return {{factory, *at}};
  }
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (is_swift_script(*word)) return {{swift, word + 1}};
    if (is_primus_program(*word) && words[0] != "cd" && words[0] != "pip")
      return {{primus, word + 1}};
    if (file_name_of(*word) == "run_recipe.py") return {{bridge, word + 1}};
  }
  return std::nullopt;
}

/// For a script of any name: its keys tell whose it is.
ToolCall tool_of_command(const Words& words) {
  using enum ConfigTool;
  if (const std::optional<ToolCall> named = named_tool(words)) return *named;
  const auto script = std::ranges::find_if(
      words, [](const std::string& word) { return names_python_file(word) && !is_override(word); });
  const auto module = std::ranges::find(words, "-m");
  const WordAt arguments = script != words.end()       ? script + 1
                           : words.end() - module >= 2 ? module + 2
                                                       : words.begin();
  const auto has = [&](std::string_view piece) {
    return std::any_of(arguments, words.end(), [&](const std::string& word) {
      return word.find(piece) != std::string::npos;
    });
  };
  if (has("actor_rollout_ref.")) return {verl, arguments};
  if (count_main_flags(words) > 1) return {};
  if (has("--finetuning_type") || has("--cutoff_len")) return {factory, arguments};
  if (has("--per_device_train_batch_size") || has("--per-device-train-batch-size"))
    return {trainer, arguments};
  if (has("_parallel_size=") && has("model.")) return {bridge, arguments};
  if (script == words.end()) return {};
  const bool has_file = arguments != words.end() && names_config_file(*arguments);
  const bool is_accelerated = after_task(words, "accelerate", {"launch"}).has_value();
  if (is_accelerated || (has_file && script->ends_with("src/train.py")))
    return {trainer, arguments};
  return {};
}

void settle_backend(ConfiguredJob& job) {
  using enum ConfigTool;
  job.takes_options = job.takes_options || job.tool == swift;
  if (job.tool == swift || job.tool == factory)
    job.is_on_megatron = has_any_key(job.config, kMegatronSizeKeys);
  if (job.tool == trainer) job.is_on_megatron = false;
}

/// The command's file of keys, which its own keys override.
std::string main_file(ToolCall call, const Config& given, const Launch& launch) {
  const bool leads = call.arguments != launch.command.end() && !is_flag_word(*call.arguments) &&
                     !is_override(*call.arguments);
  const bool is_primus = call.tool == ConfigTool::primus;
  if (leads && !is_primus && call.tool != ConfigTool::verl &&
      (names_config_file(*call.arguments) ||
       (call.tool == ConfigTool::factory && shell::first_hole(*call.arguments))))
    return *call.arguments;
  for (const char* option : {"config", "exp", "config_file"}) {
    if (names_config_file(given.peek(option)) || shell::first_hole(given.peek(option)))
      return given.peek(option);
  }
  if (!is_primus) return "";
  const auto experiment = launch.environment.find("EXP");
  return experiment == launch.environment.end() ? shell::unset_hole("EXP") : experiment->second;
}

}  // namespace

bool looks_like_config(std::string_view text, std::string_view source) {
  if (names_config_file(source)) return true;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size() - 1);
    const std::string_view line = trim(text.substr(0, end + 1));
    text.remove_prefix(end + 1);
    if (line.empty() || line.starts_with('#') || line.starts_with("```")) continue;
    return line == "---" || line == "{" || line.starts_with("{\"") ||
           split_words(line)[0].ends_with(':');
  }
  return false;
}

std::optional<ConfiguredJob> job_of_document(Config document) {
  ConfiguredJob job;
  job.tool = tool_of_keys(document);
  if (document.has_prefix("distributed_type") || document.has_prefix("compute_environment")) {
    job.tool = ConfigTool::trainer;
    job.launcher = std::move(document);
  } else if (document.has_prefix("zero_optimization") ||
             document.has_prefix("train_micro_batch_size_per_gpu")) {
    job.tool = ConfigTool::trainer;
    job.config.merge(document, "deepspeed.");
  } else {
    job.config = std::move(document);
  }
  if (job.tool == ConfigTool::none) return std::nullopt;
  settle_backend(job);
  return job;
}

int score_configured_command(const Words& words) {
  constexpr int kAboveStrayFlags = 3;
  const bool is_configured = tool_of_command(words).tool != ConfigTool::none;
  return count_main_flags(words) + (is_configured ? kAboveStrayFlags : 0);
}

std::optional<ConfiguredJob> job_of_command(const Launch& launch, ConfigFiles& files) {
  const Words& words = launch.command;
  ToolCall call = tool_of_command(words);
  // Primus's wrapper has a name that others have too.
  const auto wrapper = std::ranges::find(words, "run_pretrain.sh", file_name_of);
  if (wrapper != words.end() && launch.environment.contains("EXP"))
    call = {ConfigTool::primus, wrapper + 1};
  if (call.tool == ConfigTool::none) return std::nullopt;

  ConfiguredJob job{.tool = call.tool};
  const Config given = config_of_words({call.arguments, words.end()});
  job.unresolved = unresolved_words({call.arguments, words.end()});
  const std::string file = main_file(call, given, launch);
  if (!file.empty()) job.config = files.require(file, "the command");
  job.config.merge(given, call.tool == ConfigTool::primus ? kPrimusOverrides : "");
  if (call.tool == ConfigTool::trainer && tool_of_keys(job.config) == ConfigTool::factory)
    job.tool = ConfigTool::factory;
  job.takes_options =
      job.tool == ConfigTool::trainer || (job.tool == ConfigTool::factory && file.empty());
  settle_backend(job);
  if (job.tool == ConfigTool::swift) job.is_on_megatron = runs_swift(words);
  if (call.arguments == words.begin()) return job;

  if (call.arguments[-1].ends_with(".py")) job.script = call.arguments[-1];
  const Config options = config_of_words({words.begin(), call.arguments - 1});
  if (options.find("config_file") != nullptr)
    job.launcher = files.require(options.peek("config_file"), "--config_file");
  job.launcher.merge(options);
  return job;
}

void read_launcher_size(const ConfiguredJob& job, Launch& launch) {
  const auto stated = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (job.launcher.find(name) != nullptr) return job.launcher.peek(name);
      if (launch.environment.contains(name)) return launch.environment[name];
    }
    return std::string();
  };
  std::string nodes = stated({"nnodes", "num_nodes", "num_machines", "NNODES"});
  std::string ranks = stated({"nproc_per_node", "num_gpus", "NPROC_PER_NODE", "GPUS_PER_NODE"});
  if (const auto processes = count_up_to(stated({"num_processes"}), limits::kDevices))
    ranks = std::to_string(*processes / count_up_to(nodes, limits::kDevices).value_or(1));
  const std::string visible = stated({"CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES"});
  if (ranks.empty() && !visible.empty()) ranks = std::to_string(split(visible, ',').size());
  if (nodes.empty() && !ranks.empty() && !launch.nodes) nodes = "1";
  state_size(nodes, ranks, launch);
}

void judge_writing(const ConfiguredJob& job, Launch& launch) {
  for (const std::string& word : job.unresolved) {
    const std::string variable = shell::first_hole(word).value_or("");
    if (variable == "@" || variable == "*") continue;
    // A hook that the script leaves unset is empty unless the caller fills it.
    const bool is_hook =
        shell::is_blank(word) && to_lower(variable).find("extra") != std::string::npos;
    launch.unmodelled.push_back(
        {shell::show_holes(word),
         "it cannot be resolved, so any keys in it are left out" +
             (variable.empty() ? "" : fmt::format("; give --set {}=VALUE", variable)),
         is_hook ? Bearing::none : Bearing::everything, std::nullopt,
         fmt::format("What does {} hold?", shell::show_holes(word))});
  }
  // The reader of flags judges those that reach a parser.
  if (launch.dialect != LaunchDialect::keys && launch.dialect != LaunchDialect::trainer) return;
  for (const ConfigEntry& entry : job.config.entries()) {
    const std::string value = job.config.peek(entry.key);
    const bool is_size = entry.key.ends_with("_size") || entry.key.ends_with("_length") ||
                         entry.key.ends_with("_len");
    const std::optional<int64_t> count = to_count(value);
    if (!is_size || !count || to_real(value) || job.user_keys.contains(entry.key)) continue;
    launch.slips.push_back(
        {entry.line, fmt::format("{} takes a number, and {} is text", entry.leaf(), excerpt(value)),
         fmt::format("write {}", *count), entry.file});
  }
}

bool takes_as_key(const ConfiguredJob& job, const std::string& name) {
  return !job.is_on_megatron || name.find('.') != std::string::npos ||
         (name.find('_') != std::string::npos &&
          (job.tool == ConfigTool::primus || job.tool == ConfigTool::factory));
}

std::string key_of_setting(const ConfiguredJob& job, std::string name) {
  name = with_underscores(std::move(name));
  name.erase(0, name.find_first_not_of("+_"));
  const bool is_primus = job.tool == ConfigTool::primus && name.find('.') == std::string::npos;
  return is_primus ? kPrimusOverrides + name : name;
}

}  // namespace meshwright
