#pragma once

// A program that knows nothing of the simulator is steered by its environment. README.md lists the variables.

#include "machine.hpp"

namespace sim::detail {

machine machine_of_the_environment();

/// Prints the message, and fails the program at once.
[[noreturn]] void end_program(const std::string& message);

/// Arranges that pending work runs, and the reports are written, when the program exits.
void finish_at_exit();

/// From now on, work also runs when the program has made no call for a while: it may be watching pinned memory.
void run_unattended();

}  // namespace sim::detail
