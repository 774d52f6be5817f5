#pragma once

#include <map>
#include <string_view>

/// Each tutorial's `main`, by its name.
using tutorial_list = std::map<std::string_view, int (*)()>;
extern const tutorial_list tutorials;
