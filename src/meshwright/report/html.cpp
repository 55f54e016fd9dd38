#include "meshwright/report/html.h"

#include "meshwright/base/text.h"

namespace meshwright::report {
namespace {

Html code_box(std::string_view title, std::string_view text, const Html& buttons) {
  return html(R"(<div class="code"><div><span>{}</span>{}<button class="copy">Copy</button></div>)"
              R"(<pre tabindex="0">{}</pre></div>)",
              title, buttons, text);
}

}  // namespace

std::string escape(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const bool is_control =
        static_cast<unsigned char>(letter) < ' ' && letter != '\n' && letter != '\t';
    if (is_control) {
      safe += "\uFFFD";
    } else if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      safe += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      safe += letter;
    }
  }
  return safe;
}

Html card(std::string_view title, std::string_view caption, const Html& body, bool wide) {
  return html(R"(<section class="card{}"><h2>{}</h2>{}{}</section>)", wide ? " wide" : "", title,
              caption.empty() ? Html() : html(R"(<p class="caption">{}</p>)", caption), body) +
         html("\n");
}

Html tile(std::string_view label, std::string_view value, std::string_view detail, bool alarming) {
  return html(R"(<div class="tile{}"><span>{}</span><strong>{}</strong><span>{}</span></div>)",
              alarming ? " over" : "", label, value, detail);
}

Html prose(std::string_view text) {
  const std::vector<std::string_view> pieces = split(text, '`');
  if (pieces.size() % 2 == 0) return html("{}", text);
  Html marked;
  for (size_t at = 0; at < pieces.size(); ++at) {
    marked += at % 2 == 0 ? html("{}", pieces[at]) : html("<code>{}</code>", pieces[at]);
  }
  return marked;
}

Html bullet_list(const std::vector<std::string>& items) {
  Html entries;
  for (const std::string& item : items) entries += html("<li>{}</li>", prose(item));
  return entries.empty() ? entries : html(R"(<ul class="notes">{}</ul>)", entries);
}

Html code_block(std::string_view title, const std::vector<std::string>& lines) {
  return code_box(title, join(lines, "\n"), {});
}

Html file_block(std::string_view name, std::string_view text) {
  return code_box(name, trim(text),
                  html(R"(<button class="save" value="{}">Download</button>)", name));
}

Html legend_entry(std::string_view colour, std::string_view label, std::string_view value) {
  return html(R"(<li><i class="{}"></i>{} <b>{}</b></li>)", colour, label, value);
}

Html picks(std::string_view key, bool picked) {
  return html(R"( data-pick="{}" aria-current="{}")", key, picked);
}

Html shown_for(std::string_view key, bool shown) {
  return html(R"( data-view="{}"{})", key, shown ? "" : " hidden");
}

}  // namespace meshwright::report
