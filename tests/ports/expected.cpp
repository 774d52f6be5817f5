#include "expected.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>

#include <nlohmann/json.hpp>

namespace test::ports {
namespace {

const nlohmann::json& all_expected() {
  static const nlohmann::json all = nlohmann::json::parse(std::ifstream(EXPECTED_VALUES));
  return all;
}

}  // namespace

std::string difference_from_jax(const std::string& program, const std::vector<array_values>& results) {
  if (!all_expected().contains(program)) return "it has no twin";
  const nlohmann::json& arrays = all_expected().at(program);
  if (arrays.size() != results.size()) return "the number of arrays differs";
  for (std::size_t a = 0; a < results.size(); ++a) {
    std::ostringstream text;
    text.precision(10);
    text << "array " << a << ": ";
    const array_values& got = results[a];
    const auto values = arrays[a].at("values").get<std::vector<double>>();
    if (arrays[a].at("shape").get<std::vector<std::int64_t>>() != got.shape || values.size() != got.values.size() ||
        arrays[a].at("integers").get<bool>() != got.integers)
      return text.str() + "the shape or the type differs";
    double largest = 0;
    for (const double value : values) largest = std::max(largest, std::abs(value));
    const double tolerance = got.integers ? 0 : 1e-5 * largest;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::abs(got.values[i] - values[i]) <= tolerance) continue;
      text << "value " << i << " is " << got.values[i] << ", and JAX's is " << values[i];
      return text.str();
    }
  }
  return "";
}

std::vector<std::string> programs_in_jax() {
  std::vector<std::string> names;
  for (const auto& entry : all_expected().items()) names.push_back(entry.key());
  return names;
}

}  // namespace test::ports
