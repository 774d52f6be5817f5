#pragma once

// What the benchmarks share. Each ends with lines of the form `name value`.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace bench {

inline double milliseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

template <class F>
double milliseconds_of(const F& f) {
  const auto start = std::chrono::steady_clock::now();
  f();
  return milliseconds_since(start);
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class F>
double median_milliseconds(int runs, const F& f) {
  std::vector<double> times(runs);
  for (double& time : times) time = milliseconds_of(f);
  return median(times);
}

inline void report(const std::string& name, double value) { std::printf("%s %.4g\n", name.c_str(), value); }

/// scripts/gpu counts these lines.
inline void verdict(bool met, const std::string& target) {
  std::printf("# the target, %s, is %s\n", target.c_str(), met ? "met" : "missed");
}

inline std::string peer_python() {
  const char* python = std::getenv("MESHAX_PEER_PYTHON");
  return python != nullptr ? python : "python3";
}

/// Runs a peer's program and collects its `name value` lines. If it fails, says so and returns none.
inline std::map<std::string, double> run_peer(const std::string& command) {
  std::string output;
  std::FILE* pipe = popen(command.c_str(), "r");
  for (int c = 0; pipe != nullptr && (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  std::map<std::string, double> figures;
  if (pipe == nullptr || pclose(pipe) != 0) {
    std::printf("# no figures from this peer, which did not run: %s\n", command.c_str());
    return figures;
  }
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    std::string name;
    double value = 0;
    if (std::istringstream words(line); words >> name >> value) figures[name] = value;
  }
  return figures;
}

}  // namespace bench
