#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <stdexcept>

#include "text.hpp"

namespace example {

value_taker text_into(std::string& text) {
  return [&text](const std::string& value) { text = value; };
}

value_taker text_into(std::optional<std::string>& text) {
  return [&text](const std::string& value) { text = value; };
}

// CLI11's own conversion would read 010 as 8.
value_taker number_into(int& number, int least, int most) {
  return [&number, least, most](const std::string& value) {
    const std::optional<std::int64_t> given = parse_integer(value);
    if (!given || *given < least || *given > most) {
      throw std::invalid_argument("takes a number from " + std::to_string(least) + " to " + std::to_string(most) +
                                  ", not " + excerpt(value));
    }
    number = static_cast<int>(*given);
  };
}

bool parse_flags(int argc, const char* const* argv, const char* about, const std::vector<flag>& flags) {
  CLI::App app(about);
  for (const flag& one : flags) {
    const auto take = [&one](const std::string& value) {
      try {
        // Where the value was forgotten, CLI11 takes the next flag for it.
        if (value.empty() || value.starts_with("--")) throw std::invalid_argument("needs a value");
        one.take(value);
      } catch (const std::invalid_argument& cause) {
        throw std::invalid_argument(std::string(one.name) + ' ' + cause.what());
      }
    };
    CLI::Option* option = app.add_option(one.name)->description(one.help)->type_name(one.value_name);
    option->required(one.required)->take_last()->each(take);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    if (std::fputs(app.help().c_str(), stdout) < 0) throw std::runtime_error("cannot print the help");
    return false;
  } catch (const CLI::ArgumentMismatch&) {
    throw std::invalid_argument(std::string(argv[argc - 1]) + " needs a value");
  } catch (const CLI::ParseError& cause) {
    // A misspelt flag is the cause of a missing one.
    std::vector<std::string> unknown = app.remaining();
    std::erase(unknown, "--");
    throw std::invalid_argument((unknown.empty() ? cause.what() : "unknown argument " + unknown[0]) + "; try --help");
  }
  return true;
}

}  // namespace example
