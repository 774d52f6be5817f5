#include "cases.hpp"

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include <nlohmann/json.hpp>

namespace test {
namespace {

std::string joined(const nlohmann::json& names) {
  std::string text;
  for (const auto& name : names) text += name.get<std::string>();
  return text;
}

reference_case parse(const nlohmann::json& fields) {
  reference_case c;
  fields.at("mesh").get_to(c.mesh);
  fields.at("op").get_to(c.op);
  fields.at("shape").get_to(c.shape);
  if (c.op == "layout") {
    c.spec = {joined(fields.at("spec").at(0)), joined(fields.at("spec").at(1))};
    fields.at("blocks").get_to(c.blocks);
    fields.at("replica_ids").get_to(c.replica_ids);
    return c;
  }
  c.axes = joined(fields.at("axes"));
  fields.at("inputs").get_to(c.inputs);
  fields.at("outputs").get_to(c.outputs);
  fields.at("out_shape").get_to(c.out_shape);
  c.tiled = fields.value("tiled", false);
  for (const char* name : {"axis", "scatter_dimension", "split_axis"}) c.dimension = fields.value(name, c.dimension);
  c.concat_axis = fields.value("concat_axis", 0);
  if (c.op == "ppermute") fields.at("perm").get_to(c.perm);
  return c;
}

}  // namespace

std::vector<reference_case> read_cases() {
  const char* chosen = std::getenv("MESHAX_CASES");
  const std::string path = chosen != nullptr ? chosen : OWN_CASES;
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  std::vector<reference_case> cases;
  std::string text;
  for (int line = 1; std::getline(file, text); ++line) {
    if (text.find_first_not_of(" \r\t") == std::string::npos) continue;
    try {
      cases.push_back(parse(nlohmann::json::parse(text)));
    } catch (const nlohmann::json::exception& cause) {
      throw std::runtime_error(path + ":" + std::to_string(line) + ": " + cause.what());
    }
    cases.back().line = line;
  }
  return cases;
}

}  // namespace test
