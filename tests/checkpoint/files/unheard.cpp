// What becomes of a program that never waits for its save. Only a process of its own can show how it exits.

#include <fcntl.h>

#include "child.hpp"

namespace unheard {

using namespace test;

TEST_CASE("a program with an asynchronous save", "[.unheard]") {
  const std::string ending = setting("UNHEARD_ENDING", "");
  static const file_size_limit limit(std::stoi(setting("UNHEARD_LIMIT", "0")));
  static mx::pending_save global;
  const auto array = mx::shard<by_rows>(line(2), matrix(iota<float>(100000), 1000, 100));
  mx::pending_save pending = mx::save_checkpoint_async(setting("UNHEARD_PATH", ""), 1, {{"w", array}});
  if (ending == "global")
    global = std::move(pending);
  else if (ending == "wait")
    own_message([&] { pending.wait(); });
  else if (ending == "exit")
    std::exit(EXIT_SUCCESS);
}

TEST_CASE("a failed save that nothing waits for makes the program fail") {
  const std::string ending = GENERATE("drop", "global", "exit", "wait");
  const bool fails = GENERATE(false, true);
  CAPTURE(ending, fails);
  const folder dir(line(1));
  const int status = status_of_child([&] {
    setenv("UNHEARD_ENDING", ending.c_str(), 1);
    setenv("UNHEARD_LIMIT", fails ? "50000" : "1000000", 1);
    setenv("UNHEARD_PATH", (dir / "saved").c_str(), 1);
    setenv("TSAN_OPTIONS", "report_thread_leaks=0", 1);  // An exit joins no thread.
    dup2(open((dir / "output").c_str(), O_WRONLY | O_CREAT, 0600), STDOUT_FILENO);
    dup2(open((dir / "errors").c_str(), O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
    return execl("/proc/self/exe", "unheard", "[.unheard]", nullptr);
  });
  const bool reported = fails && ending != "wait";
  REQUIRE(WIFEXITED(status));
  CHECK(WEXITSTATUS(status) == (reported ? 1 : 0));
  CHECK(dir.entries() == (fails ? names{"errors", "output"} : names{"errors", "output", "saved"}));
  const std::string errors = read_file(dir / "errors");
  if (reported) {
    check_mentions(errors, (dir / "saved").string(), "nothing waited for it", "File too large");
  } else {
    CHECK(errors.empty());
  }
}

}  // namespace unheard
