#include "meshwright/frameworks/configs/yaml.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/base/json.h"
#include "meshwright/base/limits.h"
#include "meshwright/shell/holes.h"

namespace meshwright {
namespace {

constexpr size_t kMostConfigBytes = 1 << 20;
/// Of all keys and values, once the aliases are written out.
constexpr size_t kMostExpandedBytes = 16 << 20;

struct YamlNode {
  enum class Kind { null, scalar, list, mapping };

  Kind kind = Kind::null;
  std::string text;
  int line = 0;
  std::vector<const YamlNode*> children;  ///< Of a mapping: each key, and then its value.
};

[[noreturn]] void refuse_nesting(std::string_view source) {
  throw Error(fmt::format("{} is nested more than {} deep", source, limits::kNesting),
              "check that this is the right file");
}

/// yaml-cpp's own nodes would follow aliases without a bound, and know no merge keys.
class YamlTree : public YAML::EventHandler {
 public:
  explicit YamlTree(std::string_view source) : source_(source) {}

  const YamlNode* root() const { return nodes_.empty() ? nullptr : &nodes_.front(); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(YamlNode::Kind::null, mark, anchor);
  }
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t anchor) override {
    if (!open_.empty()) open_.back()->children.push_back(anchors_.at(anchor));
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    add(YamlNode::Kind::scalar, mark, anchor).text = shell::without_hole_marks(valid_utf8(value));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back(&add(YamlNode::Kind::list, mark, anchor));
  }
  void OnSequenceEnd() override { open_.pop_back(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back(&add(YamlNode::Kind::mapping, mark, anchor));
  }
  void OnMapEnd() override { open_.pop_back(); }

  void add_json(const Json& json) {
    const YAML::Mark nowhere = YAML::Mark::null_mark();
    if (const auto* members = json.get_if<Json::Object>()) {
      OnMapStart(nowhere, "", 0, {});
      for (const auto& [key, value] : *members) {
        OnScalar(nowhere, "", 0, key);
        add_json(value);
      }
      OnMapEnd();
    } else if (const auto* items = json.get_if<Json::Array>()) {
      OnSequenceStart(nowhere, "", 0, {});
      for (const Json& item : *items) add_json(item);
      OnSequenceEnd();
    } else if (const auto* real = json.get_if<double>(); real != nullptr && !std::isfinite(*real)) {
      OnScalar(nowhere, "", 0, fmt::to_string(*real));  // dump() would make it null.
    } else if (json.is_null()) {
      OnNull(nowhere, 0);
    } else {
      const auto* text = json.get_if<std::string>();
      OnScalar(nowhere, "", 0, text != nullptr ? *text : json.dump());
    }
  }

 private:
  YamlNode& add(YamlNode::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (std::ssize(open_) > limits::kNesting) refuse_nesting(source_);
    // Some broken texts make the parser send empty nodes without end.
    if (nodes_.size() > kMostConfigBytes) throw YAML::ParserException(mark, "it does not end");
    YamlNode& node = nodes_.emplace_back(YamlNode{.kind = kind, .line = mark.line + 1});
    if (anchor != YAML::NullAnchor) anchors_[anchor] = &node;
    if (!open_.empty()) open_.back()->children.push_back(&node);
    return node;
  }

  std::string_view source_;
  std::deque<YamlNode> nodes_;
  std::vector<YamlNode*> open_;
  std::map<YAML::anchor_t, const YamlNode*> anchors_;
};

class YamlFlattener {
 public:
  YamlFlattener(std::string_view source, bool has_lines) : source_(source), has_lines_(has_lines) {}

  Config run(const YamlNode* root) && {
    if (root != nullptr && root->kind == YamlNode::Kind::mapping) add_members(*root, "", 0);
    return std::move(config_);
  }

 private:
  void spend(size_t bytes, int depth) {
    constexpr size_t kBytesOfANode = 32;
    if (depth > limits::kNesting) refuse_nesting(source_);
    spent_ += bytes + kBytesOfANode;
    if (spent_ <= kMostExpandedBytes) return;
    throw Error(fmt::format("{} is over {} MiB with its aliases written out", source_,
                            kMostExpandedBytes >> 20),
                "check that this is the right file");
  }

  void add_members(const YamlNode& mapping, const std::string& prefix, int depth) {
    spend(mapping.children.size(), depth);
    const std::vector<const YamlNode*>& nodes = mapping.children;
    // What is merged in gives way to the mapping's own keys, and a later one to an earlier.
    for (size_t at = 0; at + 1 < nodes.size(); at += 2) {
      if (nodes[at]->text != "<<") continue;
      const YamlNode* value = nodes[at + 1];
      const auto merged =
          value->kind == YamlNode::Kind::list ? value->children : std::vector{value};
      for (auto one = merged.rbegin(); one != merged.rend(); ++one)
        add_members(**one, prefix, depth + 1);
    }
    for (size_t at = 0; at + 1 < nodes.size(); at += 2) {
      if (nodes[at]->text != "<<")
        add_value(*nodes[at + 1], prefix + nodes[at]->text, nodes[at]->line, depth + 1);
    }
  }

  void add_value(const YamlNode& node, const std::string& key, int line, int depth) {
    spend(key.size() + node.text.size(), depth);
    if (node.kind == YamlNode::Kind::mapping) return add_members(node, key + ".", depth);
    Words values;
    if (node.kind == YamlNode::Kind::scalar) values.push_back(node.text);
    for (size_t at = 0; at < node.children.size(); ++at) {
      const YamlNode& item = *node.children[at];
      spend(item.text.size(), depth);
      if (item.kind == YamlNode::Kind::scalar) {
        values.push_back(item.text);
      } else {
        add_value(item, fmt::format("{}.{}", key, at), item.line, depth + 1);
      }
    }
    config_.add({key, std::move(values), has_lines_ ? line : 0});
  }

  std::string_view source_;
  bool has_lines_;
  size_t spent_ = 0;
  Config config_;
};

/// A config that is copied from a page comes with Markdown's fences. Its lines keep their numbers.
std::string without_fences(std::string_view text) {
  std::string kept;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("```")) kept += line;
    kept += '\n';
  }
  return kept;
}

/// JSON as people save it, with comments, is no YAML.
bool is_json_object(std::string_view text) {
  text = trim(text);
  return text.starts_with("//") ||
         (text.starts_with('{') &&
          (trim(text.substr(1)).starts_with('"') || trim(text.substr(1)).starts_with('/')));
}

}  // namespace

Config parse_config(std::string_view text, std::string_view source, bool has_lines) {
  if (text.size() > kMostConfigBytes) {
    throw Error(fmt::format("{} is over {} MiB, the limit for a trainer's config", source,
                            kMostConfigBytes >> 20),
                "check that this is the right file");
  }
  const std::string plain = without_fences(in_plain_forms(text));
  YamlTree tree(source);
  if (is_json_object(plain)) {
    tree.add_json(Json::parse(plain, source));
  } else {
    try {
      std::istringstream stream(plain);
      YAML::Parser(stream).HandleNextDocument(tree);
    } catch (const YAML::Exception& failure) {
      throw Error(fmt::format("{} is not valid YAML at line {}: {}", source, failure.mark.line + 1,
                              excerpt(valid_utf8(failure.msg))),
                  "indent with spaces, and quote a value that holds \": \" or starts with one of "
                  "*&[{");
    }
  }
  return YamlFlattener(source, has_lines).run(tree.root());
}

}  // namespace meshwright
