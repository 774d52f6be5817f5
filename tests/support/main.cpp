#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
// The simulator handles SIGSEGV itself, to see which memory the host touches.
#define CATCH_CONFIG_NO_POSIX_SIGNALS
#include <catch2/catch.hpp>
#endif

#include <cstdio>
#include <string>
#include <vector>

#include "support/processes.hpp"
#include "support/session.hpp"

int main(int argc, char** argv) {
  const auto run = [&] {
    std::vector<const char*> arguments(argv, argv + argc);
    if (test::under_mpi()) test::left_out = "~[one-process]";
    if (test::left_out != nullptr) {
      arguments.push_back(test::left_out);
      // Any filter, even that one, brings hidden cases in.
      if (argc == 1) arguments.push_back("~[.]");
    }
    return Catch::Session().run(static_cast<int>(arguments.size()), arguments.data());
  };
  // Catch returns a count of failures, which could be taken for the status of a skip.
  if ((test::run_in_world != nullptr ? test::run_in_world(run) : run()) != 0) return 1;
  if (test::skipped_cases.empty()) return 0;
  for (const auto& [name, reason] : test::skipped_cases)
    std::printf("skipped \"%s\": %s\n", name.c_str(), reason.c_str());
  std::printf("skipped: %zu of the cases counted above; only the others have passed\n", test::skipped_cases.size());
  return test::skipped_status;
}
