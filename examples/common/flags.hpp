#pragma once

// The examples' command lines. CLI11 parses them in flags.cpp, so that no program, and no run of nvcc, compiles it.

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace example {

/// Stores a flag's value. If it throws std::invalid_argument, the message goes on from the flag's name.
using value_taker = std::function<void(const std::string&)>;

value_taker text_into(std::string& text);
value_taker text_into(std::optional<std::string>& text);
value_taker number_into(int& number, int least, int most);

struct flag {
  const char* name;  // without dashes, it is a positional argument
  const char* value_name;
  const char* help;
  value_taker take;
  bool required = false;
};

/// Gives every flag its value, the last if there are several. Returns false if it printed the help instead, which is
/// `about` and then the flags. Throws if the command line is wrong.
[[nodiscard]] bool parse_flags(int argc, const char* const* argv, const char* about, const std::vector<flag>& flags);

}  // namespace example
