#include "meshwright/storage/save_names.h"

#include <algorithm>
#include <charconv>
#include <system_error>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/open_file.h"

namespace meshwright::storage {

std::optional<SaveName> parse_save_name(const std::string& name) {
  constexpr std::string_view kPrefix = "save-";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  uint32_t number = 0;
  const auto [rest, failure] =
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), number);
  if (failure != std::errc()) return std::nullopt;
  return SaveName{.name = name, .number = number, .rest = rest};
}

std::vector<SaveName> list_save_names(const std::filesystem::path& folder) {
  std::vector<SaveName> names;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    if (auto name = parse_save_name(entry->path().filename())) names.push_back(std::move(*name));
  }
  if (failure && failure != std::errc::no_such_file_or_directory &&
      failure != std::errc::not_a_directory) {
    fail_on_path("list", folder, failure.value());
  }
  std::ranges::sort(names, std::greater(), &SaveName::number);
  return names;
}

void fail_as_overtaken(const std::filesystem::path& folder) {
  throw FileError(
      fmt::format("cannot finish the save to {}: another save to it has taken over",
                  folder.string()),
      "stop the other job, or give each its own folder; pipeline stages save together with "
      "process_group=torch.distributed.group.WORLD");
}

}  // namespace meshwright::storage
