#include "instruction.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <sstream>

namespace sim::ptx {
namespace {

/// Orders a graph by its strongly connected parts, and each of those again without the node that enters it.
class flow_order {
 public:
  explicit flow_order(std::vector<std::vector<int>> successors)
      : successors_(std::move(successors)), number_(successors_.size()) {
    visit(0);
    std::ranges::reverse(order_);
  }

  const std::vector<int>& nodes() const { return order_; }

 private:
  static constexpr int placed = std::numeric_limits<int>::max();

  /// Tarjan's search. Returns the lowest number that the node reaches on the stack.
  int visit(int node) {
    if (number_[node] != 0) return number_[node];
    const int own = number_[node] = ++visits_;
    const std::size_t below = stack_.size();
    stack_.push_back(node);
    int lowest = own;
    for (const int next : successors_[node]) lowest = std::min(lowest, visit(next));
    if (lowest < own) return lowest;
    for (std::size_t i = below; i < stack_.size(); ++i) number_[stack_[i]] = 0;
    stack_.resize(below);
    number_[node] = placed;
    for (const int next : successors_[node]) visit(next);
    order_.push_back(node);
    return placed;
  }

  std::vector<std::vector<int>> successors_;
  std::vector<int> number_, stack_, order_;
  int visits_ = 0;
};

}  // namespace

std::optional<value_type> value_type::named(std::string_view name) {
  static const auto& types = *[] {
    auto* all = new std::map<std::string, value_type, std::less<>>{
        {"pred", of(predicate, 1)},  {"f16", of(ieee_float, 16)},   {"f16x2", of(ieee_float, 16, 2)},
        {"f32", of(ieee_float, 32)}, {"bf16", of(brain_float, 16)}, {"bf16x2", of(brain_float, 16, 2)},
        {"f64", of(ieee_float, 64)}};
    for (const unsigned size : {8U, 16U, 32U, 64U}) {
      all->emplace('b' + std::to_string(size), of(bits, size));
      all->emplace('u' + std::to_string(size), of(unsigned_integer, size));
      all->emplace('s' + std::to_string(size), of(signed_integer, size));
    }
    return all;
  }();
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::string describe(const instruction& i) {
  std::istringstream words{std::string(i.text)};
  std::string text;
  for (std::string part; words >> part;) text += (text.empty() ? "`" : " ") + part;
  text += '`';
  if (!i.file.empty()) text += " (" + std::string(i.file) + ":" + std::to_string(i.line) + ")";
  return text;
}

void rank_instructions(std::vector<instruction>& code) {
  const int count = static_cast<int>(code.size());
  std::vector<int> starts_run(code.size() + 1);
  for (int at = 0; at < count; ++at) {
    for (const int target : code[at].targets) starts_run[at + target] = 1;
    if (!code[at].targets.empty() || !code[at].falls_through) starts_run[at + 1] = 1;
  }
  starts_run[0] = 0;
  std::vector<int> run_of(starts_run.size());
  std::partial_sum(starts_run.begin(), starts_run.end(), run_of.begin());

  std::vector<std::vector<int>> members(run_of.back() + 1), successors(run_of.back() + 1);
  for (int at = 0; at < count; ++at) {
    members[run_of[at]].push_back(at);
    for (const int target : code[at].targets) successors[run_of[at]].push_back(run_of[at + target]);
    if (code[at].falls_through && starts_run[at + 1] != 0) successors[run_of[at]].push_back(run_of[at + 1]);
  }
  const flow_order order(std::move(successors));
  std::uint32_t rank = 0;
  for (const int run : order.nodes()) {
    for (const int at : members[run]) code[at].rank = rank++;
  }
}

}  // namespace sim::ptx
