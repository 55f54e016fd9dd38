#include "meshwright/shell/utilities.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/shell/arithmetic.h"
#include "meshwright/shell/filters.h"

namespace meshwright::shell {
namespace {

using Output = std::optional<std::string>;
using Arguments = std::span<const std::string>;

std::string spaced(Arguments words) {
  return join({words.begin(), words.end()}, " ");
}

Output echo_output(Arguments words, State& /*state*/) {
  std::string options;
  for (; !words.empty() && words[0].size() > 1 && words[0][0] == '-' &&
         words[0].find_first_not_of("ne", 1) == std::string::npos;
       words = words.subspan(1)) {
    options += words[0];
  }
  const std::string text = spaced(words);
  return (is_one_of('e', options) ? with_escapes_read(text) : text) +
         (is_one_of('n', options) ? "" : "\n");
}

Output printf_field(const std::string& width_digits, char kind, std::string value) {
  if (kind == 'd' && value.empty()) value = "0";
  if (kind == 'd' && !first_hole(value) && !small_number(value)) return std::nullopt;
  const size_t width = small_number(width_digits).value_or(0);
  const char fill = width_digits.starts_with('0') && kind == 'd' ? '0' : ' ';
  return std::string(width - std::min(width, value.size()), fill) + value;
}

/// Only %s and %d, with a width.
Output printf_output(Arguments words, State& state) {
  if (!words.empty() && words[0] == "--") words = words.subspan(1);
  if (words.empty() || first_hole(words[0])) return std::nullopt;
  const std::string format = with_escapes_read(words[0]);
  std::string text;
  size_t next = 1;
  do {
    for (size_t at = 0; at < format.size(); ++at) {
      if (format[at] != '%' || format[++at] == '%') {
        text += format[at];
        continue;
      }
      const size_t kind = format.find_first_not_of("0123456789", at);
      if (kind == std::string::npos || kind > at + 2 || !is_one_of(format[kind], "sd"))
        return std::nullopt;
      const Output field = printf_field(format.substr(at, kind - at), format[kind],
                                        next < words.size() ? words[next] : "");
      if (!field) return std::nullopt;
      text += *field;
      ++next;
      at = kind;
    }
    state.variables.budget.scan(format.size());
    state.variables.budget.require_room(text.size());
  } while (next > 1 && next < words.size());
  return text;
}

std::string_view without_last_slashes(std::string_view path) {
  return path.substr(0, std::max<size_t>(path.find_last_not_of('/') + 1, 1));
}

Output dirname_output(Arguments words, State& /*state*/) {
  if (words.empty()) return std::nullopt;
  const std::string_view path = without_last_slashes(words.back());
  const size_t slash = path.rfind('/');
  if (first_hole(path.substr(slash + 1))) return hole_from(path) + "\n";
  if (slash == std::string_view::npos) return ".\n";
  return std::string(without_last_slashes(path.substr(0, slash + 1))) + "\n";
}

Output basename_output(Arguments words, State& /*state*/) {
  if (!words.empty() && words[0] == "--") words = words.subspan(1);
  if (words.empty() || words[0].starts_with('-')) return std::nullopt;
  std::string_view name = without_last_slashes(words[0]);
  if (name != "/") name.remove_prefix(name.rfind('/') + 1);
  if (words.size() > 1 && name != words[1] && name.ends_with(words[1]))
    name.remove_suffix(words[1].size());
  return (first_hole(name) ? hole_from(name) : std::string(name)) + "\n";
}

Output pwd_output(Arguments /*words*/, State& state) {
  return state.variables.text("PWD") + "\n";
}

Output realpath_output(Arguments words, State& state) {
  if (words.empty() || words[0].starts_with("--relative")) return std::nullopt;
  return path_from(state.variables.text("PWD"), words.back()) + "\n";
}

Output readlink_output(Arguments words, State& state) {
  return words.size() > 1 ? realpath_output(words, state) : std::nullopt;
}

Output expr_output(Arguments words, State& state) {
  const auto is_arithmetic = [](const std::string& word) {
    return (word.size() == 1 && is_one_of(word[0], "+-*/%()")) || first_hole(word) ||
           (word.find_first_not_of("-0123456789") == std::string::npos &&
            (word == "0" || !word.starts_with('0')));
  };
  if (words.empty() || !std::ranges::all_of(words, is_arithmetic)) return std::nullopt;
  return evaluate_arithmetic(spaced(words), state.variables) + "\n";
}

Output seq_output(Arguments words, State& state) {
  std::string separator = "\n";
  if (!words.empty() && words[0].starts_with("-s")) {
    const bool is_apart = words[0] == "-s" && words.size() > 1;
    separator = is_apart ? words[1] : words[0].substr(2);
    words = words.subspan(is_apart ? 2 : 1);
  }
  if (first_hole(spaced(words))) return hole_from(spaced(words)) + "\n";
  if (words.empty() || words.size() > 3) return std::nullopt;
  const std::optional<int> first = words.size() > 1 ? small_number(words[0]) : 1;
  const std::optional<int> step = words.size() > 2 ? small_number(words[1]) : 1;
  const std::optional<int> last = small_number(words.back());
  if (!first || !step || !last || *step == 0) return std::nullopt;
  constexpr int64_t kMostNumbers = 1 << 16;
  if ((int64_t{*last} - *first) / *step > kMostNumbers) return std::nullopt;
  std::string text;
  for (int64_t number = *first; *step > 0 ? number <= *last : number >= *last; number += *step) {
    text += (text.empty() ? "" : separator) + std::to_string(number);
    state.variables.budget.step();
    state.variables.budget.require_room(text.size());
  }
  return text.empty() ? text : text + "\n";
}

Output cat_output(Arguments words, State& state) {
  if (words.empty()) return state.input;
  const auto written = state.trace.written_files.find(words[0]);
  if (words.size() > 1 || written == state.trace.written_files.end()) return std::nullopt;
  return written->second;
}

Output no_output(Arguments /*words*/, State& /*state*/) {
  return "";
}

/// A line for each of `count` things of the cluster, of which only the number can matter.
Output numbered_lines(std::string_view name, std::optional<int> count, State& state) {
  if (!count) return std::nullopt;
  state.trace.asks_the_machine = true;
  state.variables.budget.scan(static_cast<uint64_t>(*count) * name.size());
  std::string text;
  for (int index = 0; index < *count; ++index) text += fmt::format("{}{}\n", name, index);
  return text;
}

Output scontrol_output(Arguments words, State& state) {
  if (words.size() < 2 || words[0] != "show" || !words[1].starts_with("hostname"))
    return std::nullopt;
  return numbered_lines("node", state.nodes, state);
}

Output nvidia_smi_output(Arguments words, State& state) {
  const std::string options = spaced(words);
  const bool lists_devices = options == "-L" || options == "--list-gpus" ||
                             options == "--query-gpu=name --format=csv,noheader";
  if (!lists_devices) return std::nullopt;
  state.trace.asks_the_machine = true;
  const std::optional<int> devices = state.devices_per_node;
  if (!devices) return std::nullopt;
  // A script may also look at what the devices are called, which is not known.
  return join(Words(*devices, "GPU " + unknown_hole("")), "\n") + "\n";
}

Output python_output(Arguments words, State& state) {
  const std::optional<int> devices = state.devices_per_node;
  if (words.size() != 2 || words[0] != "-c" || !devices ||
      !trim(words[1]).ends_with("print(torch.cuda.device_count())")) {
    return std::nullopt;
  }
  state.trace.asks_the_machine = true;
  return fmt::format("{}\n", *devices);
}

using Utility = Output (*)(Arguments, State&);
constexpr auto kUtilities = std::to_array<std::pair<std::string_view, Utility>>({
    {"basename", basename_output},
    {"cat", cat_output},
    {"dirname", dirname_output},
    {"echo", echo_output},
    {"expr", expr_output},
    {"mkdir", no_output},
    {"nvidia-smi", nvidia_smi_output},
    {"printf", printf_output},
    {"pwd", pwd_output},
    {"python", python_output},
    {"python3", python_output},
    {"readlink", readlink_output},
    {"realpath", realpath_output},
    {"scontrol", scontrol_output},
    {"seq", seq_output},
    {"sleep", no_output},
});

}  // namespace

std::optional<std::string> output_of_utility(const Words& words, State& state) {
  for (const auto& [name, utility] : kUtilities) {
    if (words[0] == name) return utility(std::span(words).subspan(1), state);
  }
  return state.input ? output_of_filter(words, *state.input, state.variables) : std::nullopt;
}

std::string path_from(const std::string& folder, const std::string& path) {
  constexpr size_t kLongestPath = 4096;
  const std::string whole = path.starts_with('/') ? path : folder + "/" + path;
  if (first_hole(whole) || whole.size() > kLongestPath) return hole_from(path + folder);
  return std::string(
      without_last_slashes(std::filesystem::path(whole).lexically_normal().string()));
}

std::string with_escapes_read(std::string_view text) {
  constexpr std::string_view kEscapes = "ntr\\'\"";
  constexpr std::string_view kMeanings = "\n\t\r\\'\"";
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool may_escape = text[at] == '\\' && at + 1 < text.size();
    const size_t known = may_escape ? kEscapes.find(text[at + 1]) : std::string_view::npos;
    plain += known == std::string_view::npos ? text[at] : kMeanings[known];
    if (known != std::string_view::npos) ++at;
  }
  return plain;
}

}  // namespace meshwright::shell
