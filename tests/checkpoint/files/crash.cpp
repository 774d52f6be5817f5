#include <sched.h>
#include <sys/mount.h>

#include <random>
#include <set>

#include "child.hpp"
#include "system_calls.hpp"

namespace crash {

using namespace test;
using system_calls::fault;

std::vector<float> values_at(mx::index_t step) {
  return iota<float>(mx::index_t{48} * 10, static_cast<float>(1000 * step));
}

void save_step(const fs::path& path, mx::index_t step, bool background = false) {
  const auto mesh = line(2);
  const auto values = values_at(step);
  const auto a = mx::shard<whole_matrix>(mesh, matrix(values, 48, 10));
  const auto b = mx::shard<by_rows>(mesh, matrix(values, 48, 10));
  const mx::checkpoint_series run(path, {.keep = 1});
  const mx::save_options options{.replicas = {.min_slice_bytes = 0}, .chunk_bytes = 120, .buffer_bytes = 40};
  const mx::checkpoint_items items{{"a", a}, {"inner/b", b}};
  background ? run.save_async(step, items, options).wait() : run.save(step, items, options);
}

/// The steps on offer, after checking that each is whole.
std::vector<mx::index_t> whole_steps(const fs::path& path) {
  const mx::checkpoint_series run(path);
  const auto mesh = line(1);
  for (const mx::index_t step : run.steps()) {
    const mx::checkpoint saved(run.path_of(step));
    for (const char* name : {"a", "inner/b"}) {
      REQUIRE(values_of(mx::restore<float, by_rows>(mesh, saved, name)) == values_at(step));
    }
  }
  return run.steps();
}

/// How many calls it takes to save a step and delete the one before.
int calls_of_a_save(const fs::path& path) {
  save_step(path, 0);
  system_calls::arm();
  save_step(path, 1);
  return system_calls::disarm();
}

TEST_CASE("SIGKILL at 200 seeded points of a save leaves a whole checkpoint") {
  const folder dir(line(1));
  std::vector<int> points = iota<int>(calls_of_a_save(dir.path()));
  REQUIRE(points.size() >= 200);
  std::shuffle(points.begin(), points.end(), std::mt19937(1));
  mx::index_t latest = 1;
  int published = 0;
  for (int i = 0; i < 200; ++i) {
    const int point = points[i];
    CAPTURE(point);
    const int status = status_of_child([&] {
      system_calls::arm(fault::kill, point);
      save_step(dir.path(), latest + 1, i % 2 == 1);
      return 0;
    });
    REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    const std::vector<mx::index_t> steps = whole_steps(dir.path());
    REQUIRE((!steps.empty() && steps.back() >= latest));
    published += steps.back() > latest ? 1 : 0;
    // The next save clears away what the crash left.
    latest = steps.back() + 1;
    save_step(dir.path(), latest);
    REQUIRE(dir.entries() == names{"step_" + std::to_string(latest)});
  }
  CHECK((published > 10 && published < 190));
}

TEST_CASE("no space at any call of a save leaves a whole checkpoint") {
  const folder dir(line(1));
  calls_of_a_save(dir.path());
  const std::vector<system_calls::event> events = system_calls::events();
  const auto published = std::ranges::find(events, "rename", &system_calls::event::call) - events.begin();
  for (int point = 0; point <= published; ++point) {
    CAPTURE(point);
    system_calls::arm(fault::no_space, point);
    const std::string message = own_message([&] { save_step(dir.path(), 2, point % 2 == 1); });
    system_calls::disarm();
    check_mentions(message, dir.path().string(), "No space left on device");
    REQUIRE(dir.entries() == names{"step_1"});
  }
  CHECK(whole_steps(dir.path()) == std::vector<mx::index_t>{1});
}

constexpr int cannot_mount = 77;

/// For a child process. The mount exists only in its namespace.
bool mount_tmpfs(const fs::path& path, const char* options) {
  const std::string user = std::to_string(getuid());
  const std::string group = std::to_string(getgid());
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << "0 " + user + " 1";
  std::ofstream("/proc/self/gid_map") << "0 " + group + " 1";
  return mount("tmpfs", path.c_str(), "tmpfs", 0, options) == 0;
}

void save_alone(const fs::path& path) {
  const auto a = mx::shard<by_rows>(line(2), matrix(values_at(1), 48, 10));
  mx::save_checkpoint(path, 1, {{"a", a}, {"inner/b", a}});
}

TEST_CASE("an empty mount point takes a checkpoint") {
  const folder dir(line(1));
  fs::create_directory(dir / "volume");
  const int status = status_of_child([&] {
    if (!mount_tmpfs(dir / "volume", "")) return cannot_mount;
    save_alone(dir / "volume");
    fs::copy(dir / "volume", dir / "step_1", fs::copy_options::recursive);
    return 0;
  });
  if (WEXITSTATUS(status) == cannot_mount) {
    WARN("not run: this system lets no process mount a file system of its own");
    return;
  }
  REQUIRE(status == 0);
  CHECK(whole_steps(dir.path()) == std::vector<mx::index_t>{1});
}

TEST_CASE("a save into an empty folder that stops at any call leaves a whole checkpoint, or room for one") {
  const folder dir(line(1));
  const fs::path path = dir / "step_1";
  fs::create_directory(path);
  system_calls::arm();
  save_alone(path);
  const int calls = system_calls::disarm();
  const fault what = GENERATE(fault::kill, fault::no_space);
  int published = 0;
  for (int point = 0; point < calls; ++point) {
    CAPTURE(point);
    fs::remove_all(path);
    fs::create_directory(path);
    status_of_child([&] {
      system_calls::arm(what, point);
      save_alone(path);
      return 0;
    });
    if (whole_steps(dir.path()).empty()) {
      CHECK_ERROR(mx::checkpoint(path), path.string());
      if (what == fault::no_space) CHECK(fs::is_empty(path));
      save_alone(path);
      REQUIRE(dir.entries("step_1") == names{"_METADATA", "a", "inner", "zarr.json"});
    } else {
      ++published;
    }
  }
  CHECK((published > 0 && published < calls / 2));
}

TEST_CASE("a full file system fails the save and keeps the previous checkpoint") {
  const folder dir(line(1));
  fs::create_directory(dir / "small");
  const int status = status_of_child([&] {
    // There is room for one checkpoint and a half.
    if (!mount_tmpfs(dir / "small", "nr_blocks=55")) return cannot_mount;
    save_step(dir / "small", 1);
    write_file(dir / "message", own_message([&] { save_step(dir / "small", 2); }));
    fs::copy(dir / "small", dir / "copy", fs::copy_options::recursive);
    return 0;
  });
  if (WEXITSTATUS(status) == cannot_mount) {
    WARN("not run: this system lets no process mount a file system of its own");
    return;
  }
  REQUIRE(status == 0);
  check_mentions(read_file(dir / "message"), "No space left on device", "step_2");
  CHECK(dir.entries("copy") == names{"step_1"});
  CHECK(whole_steps(dir / "copy") == std::vector<mx::index_t>{1});
}

TEST_CASE("a synchronous save needs little memory, and an asynchronous one a snapshot") {
  const folder dir(line(1));
  const bool background = GENERATE(false, true);
  const int status = status_of_child([&] {
    const auto peak_mib = [] {
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return static_cast<int>(usage.ru_maxrss >> 10);
    };
    // Each replica writes half of the columns, 46 MiB, as one file.
    auto array = mx::empty<float, whole_matrix>(line(2), {301, 80000});
    for (const int id : {0, 1}) std::fill_n(array.local_shard(id).data_handle(), array.size(), 1.0F);
    const int before = peak_mib();
    const mx::save_options options{.zstd_level = 1, .chunk_bytes = 1 << 30};
    background ? mx::save_checkpoint_async(dir / "saved", 0, {{"w", array}}, options).wait()
               : mx::save_checkpoint(dir / "saved", 0, {{"w", array}}, options);
    return peak_mib() - before;
  });
  REQUIRE(WIFEXITED(status));
  const int grown_mib = WEXITSTATUS(status);
  CAPTURE(grown_mib);
  CHECK((background ? grown_mib > 60 : grown_mib < 24));
  CHECK(dir.entries("saved/w") == names{"c.0.0", "c.0.1", "zarr.json"});
}

TEST_CASE("every file and folder is synced before the rename, and the rename before any deletion") {
  const folder dir(line(1));
  calls_of_a_save(fs::canonical(dir.path()));
  const std::vector<system_calls::event> events = system_calls::events();
  const auto rename = std::ranges::find(events, "rename", &system_calls::event::call);
  REQUIRE(rename != events.end());
  std::set<fs::path> synced;
  for (auto event = events.begin(); event != rename; ++event) {
    if (event->call == "fsync") synced.insert(fs::path(event->path).lexically_relative(rename->path));
    if (event->call == "write") CHECK(!synced.contains(fs::path(event->path).lexically_relative(rename->path)));
  }
  std::set<fs::path> written{"."};
  for (const auto& entry : fs::recursive_directory_iterator(dir / "step_1")) {
    written.insert(entry.path().lexically_relative(dir / "step_1"));
  }
  CHECK(synced == written);
  CHECK(rename[1].call == "fsync");
  CHECK(rename[1].path == fs::canonical(dir.path()));
}

}  // namespace crash
