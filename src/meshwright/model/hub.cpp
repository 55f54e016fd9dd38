#include "meshwright/model/hub.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <initializer_list>
#include <system_error>

#include <fmt/format.h>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/base/files.h"
#include "meshwright/base/process.h"
#include "meshwright/base/text.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRedirects = 5;
constexpr std::chrono::seconds kHubPatience{30};
constexpr const char* kWithoutTheHub = "give the path of its config.json";

/// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, std::string otherwise = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = to_lower(variable(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& otherwise) {
  const std::string path = variable(names, otherwise);
  return path.starts_with("~/") ? variable({"HOME"}) + path.substr(1) : path;
}

fs::path hub_home() {
  return path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
}

std::string line_in(const fs::path& file) {
  std::error_code unreachable;
  return fs::is_regular_file(file, unreachable) ? std::string(trim(read_text_file(file))) : "";
}

std::string hub_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token(trim(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})));
  if (token.empty()) token = line_in(path_variable({"HF_TOKEN_PATH"}, hub_home() / "token"));
  if (std::ranges::any_of(token, [](char letter) { return letter <= ' ' || letter > '~'; })) {
    throw Error("the Hugging Face token must be one word of ASCII characters",
                "set HF_TOKEN to the token alone");
  }
  return token;
}

std::string hub_endpoint() {
  std::string endpoint(trim(variable({"HF_ENDPOINT"}, "https://huggingface.co")));
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw Error(fmt::format("HF_ENDPOINT must begin with https:// or http://, but is {}",
                            excerpt(endpoint)),
                "correct it, or unset it");
  }
  return endpoint;
}

/// The scheme, the host and the port.
std::string_view origin_of(std::string_view url) {
  return url.substr(0, url.find('/', url.find("//") + 2));
}

struct Response {
  std::string body;
  std::string status;
  std::string redirect;
};

Response request(const std::string& url, const std::string& token) {
  // The header comes on standard input, since every user of a host can read a command line.
  const std::optional<ProgramResult> result =
      run_program({.command = {"curl", "--disable", "--silent", "--show-error", "--globoff",
                               "--proto", "=http,https", "--connect-timeout", "10", "--header",
                               "@-", "--write-out", "\n%{http_code} %{redirect_url}", "--url", url},
                   .input = token.empty() ? "" : "Authorization: Bearer " + token + "\n",
                   .patience = kHubPatience});
  if (!result) throw Error("curl is not on PATH", fmt::format("install it, or {}", kWithoutTheHub));
  const std::string_view output = result->output;
  if (!result->succeeded) {
    const std::string_view complaint =
        output.substr(std::min(output.rfind("curl: "), output.size()));
    throw Error(excerpt(split(complaint, '\n').front()),
                fmt::format("check the network and HF_ENDPOINT, or {}", kWithoutTheHub));
  }
  const size_t end = output.rfind('\n');
  const std::vector<std::string_view> trailer = split(output.substr(end + 1), ' ');
  return {std::string(output.substr(0, end)), std::string(trailer.front()),
          std::string(trailer.back())};
}

[[noreturn]] void fail_on_status(const std::string& status, bool has_token) {
  const std::string message = fmt::format("the hub answered with status {}", status);
  if (status == "404") throw Error(message, "check the name, and that the model has a config.json");
  if (status != "401" && status != "403")
    throw Error(message, fmt::format("try again later, or {}", kWithoutTheHub));
  throw Error(message, has_token
                           ? "check the name, and that your token has access to the model"
                           : "check the name, and set HF_TOKEN if the model is gated or private");
}

}  // namespace

std::optional<fs::path> cached_hub_config(const std::string& id) {
  const fs::path folder =
      path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub") /
      fmt::format("models--{}", fmt::join(split(id, '/'), "--"));
  const std::string commit = line_in(folder / "refs" / "main");
  const fs::path file = folder / "snapshots" / commit / "config.json";
  std::error_code unreachable;
  if (commit.empty() || !fs::exists(file, unreachable)) return std::nullopt;
  return file;
}

std::string download_hub_config(const std::string& id) {
  if (is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})) {
    throw Error("HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set",
                fmt::format("unset it, or {}", kWithoutTheHub));
  }
  const std::string endpoint = hub_endpoint();
  const std::string token = hub_token();
  std::string url = fmt::format("{}/{}/resolve/main/config.json", endpoint, id);
  // Not curl's --location: before 7.83 it sends the token on to another port or scheme.
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    const Response response = request(url, origin_of(url) == origin_of(endpoint) ? token : "");
    if (response.status == "200") return decode_text(response.body, id);
    if (response.redirect.empty()) fail_on_status(response.status, !token.empty());
    url = response.redirect;
  }
  throw Error(fmt::format("the hub redirected more than {} times", kMostRedirects),
              fmt::format("check HF_ENDPOINT, or {}", kWithoutTheHub));
}

}  // namespace meshwright
