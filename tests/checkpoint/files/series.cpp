#include <meshax/checkpoint/series_lock.hpp>

#include "child.hpp"

namespace series {

using namespace test;
using steps = std::vector<mx::index_t>;

struct one_run {
  line_mesh mesh = line(2);
  folder dir{mesh};
  mx::sharded_array<float, by_rows, line_mesh> array = mx::shard<by_rows>(mesh, matrix(iota<float>(12), 4, 3));
  mx::checkpoint_items items{{"w", array}};
};

mx::index_t latest_step(const mx::checkpoint_series& run) {
  const std::optional<mx::checkpoint> latest = run.latest();
  return latest ? latest->step().value_or(-1) : -1;
}

/// What another process gets when it saves `step`, or with a negative one, rolls back to the start.
std::string from_another_job(const folder& dir, mx::index_t step) {
  REQUIRE(status_of_child([&] {
            const auto mesh = line(1);
            const auto array = mx::shard<by_rows>(mesh, matrix(iota<float>(1), 1, 1));
            const mx::checkpoint_series run(dir / "run", {.keep = 1});
            write_file(dir / "message",
                       own_message([&] { step < 0 ? run.roll_back(mesh, 0) : run.save(step, {{"w", array}}); }));
            return 0;
          }) == 0);
  return read_file(dir / "message");
}

TEST_CASE_METHOD(one_run, "a series keeps the last few steps, and deletes only its own") {
  const mx::checkpoint_series run(dir.path(), {.keep = 2});
  CHECK(!run.latest());
  CHECK(!mx::checkpoint_series(dir / "absent").latest());
  run.save(0, items);
  run.save(1, items);
  write_file(dir / "step_0/w/notes.txt", "mine");
  write_file(dir / "step_3/zarr.json", std::string(mx::detail::plain_group_text));
  write_file(dir / "step_99/data", "mine");
  write_file(dir / ".meshax-partial-best-1/data", "another path's");
  write_file(dir / ".meshax-partial-step_5-1/data", "a dead save's");
  write_file(dir / ".meshax-partial-step_6-1/data", "a live save's");
  const mx::detail::file live = mx::detail::file::folder(dir / ".meshax-partial-step_6-1");
  REQUIRE(live.try_lock());
  mx::save_checkpoint(dir / "kept", 2, items);
  fs::create_directory_symlink(dir / "kept", dir / "step_2");
  for (const mx::index_t step : {9, 10, 11}) run.save(step, items);

  CHECK(dir.entries() == names{".meshax-lock", ".meshax-partial-best-1", ".meshax-partial-step_6-1", "kept", "step_0",
                               "step_10", "step_11", "step_2", "step_3", "step_99"});
  CHECK(run.steps() == steps{0, 2, 10, 11});
  CHECK(latest_step(run) == 11);
  CHECK_ERROR(mx::checkpoint(dir / ".meshax-partial-step_6-1"), "has not finished");

  // A damaged step is reported, and does not push out a whole one.
  fs::remove(dir / "step_11/zarr.json");
  CHECK_ERROR(run.latest(), "step_11/zarr.json is missing");
  run.save(12, items);
  CHECK(run.steps() == steps{0, 2, 10, 11, 12});
}

TEST_CASE_METHOD(one_run, "asynchronous saves may overlap, and replacing one reports its error") {
  const mx::checkpoint_series run(dir.path(), {.keep = 2});
  std::vector<mx::pending_save> all;
  for (const mx::index_t step : iota<mx::index_t>(8)) all.push_back(run.save_async(step, items));
  CHECK_ERROR(run.save(3, items), "cannot save step 3");
  for (mx::pending_save& pending : all) pending.wait();
  run.save(8, items);
  CHECK(dir.entries() == names{".meshax-lock", "step_7", "step_8"});

  mx::pending_save pending;
  const std::string message = own_message([&] {
    const file_size_limit limit(10);
    pending = run.save_async(9, items);
    pending = mx::pending_save();
  });
  check_mentions(message, "File too large");
  CHECK(run.steps() == steps{7, 8});
}

TEST_CASE_METHOD(one_run, "latest never passes over a step without a word") {
  const mx::checkpoint_series run(dir / "run");
  run.save(1, items);
  run.save(2, items);
  const fs::path top = run.path_of(2);
  SECTION("a link") {
    fs::rename(top, dir / "archived");
    fs::create_directory_symlink(dir / "archived", top);
    CHECK(latest_step(run) == 2);
    CHECK_ERROR(run.save(0, items), "holds the later step 2");
    fs::remove_all(dir / "archived");
    CHECK_ERROR(run.latest(), "no checkpoint at", "step_2");
  }
  SECTION("top files that are empty, cut short or lost") {
    for (const int bytes : {9, 0}) {
      for (const char* name : {"zarr.json", "_METADATA"}) fs::resize_file(top / name, bytes);
      CHECK_ERROR(run.latest(), "step_2/zarr.json");
    }
    for (const char* name : {"zarr.json", "_METADATA"}) fs::remove(top / name);
    CHECK_ERROR(run.latest(), "step_2", "lost its manifest");
  }
  SECTION("another tool's checkpoint") {
    write_file(run.path_of(3) / "zarr.json", std::string(mx::detail::plain_group_text));
    CHECK_ERROR(run.latest(), "step_3", "another tool's");
  }
  CHECK(run.steps() == steps{1, 2});
}

TEST_CASE_METHOD(one_run, "a series whose folder is a broken link is not taken for a new one") {
  fs::create_directory_symlink(dir / "unmounted", dir / "run");
  CHECK_ERROR(mx::checkpoint_series(dir / "run").latest(), "neither a folder nor a link to one");
}

TEST_CASE_METHOD(one_run, "a rollback sets aside what a series may not delete") {
  const mx::checkpoint_series run(dir.path(), {.keep = 0});
  for (const mx::index_t step : {1, 2, 3, 4, 5}) run.save(step, items);
  write_file(dir / "step_3/notes.txt", "mine");
  write_file(dir / "step_4/zarr.json", "");
  fs::rename(dir / "step_5", dir / "archived");
  fs::create_directory_symlink(dir / "archived", dir / "step_5");
  CHECK_ERROR(run.roll_back(mesh, 4), "no checkpoint opens at", "step_4");
  run.roll_back(mesh, 1);
  CHECK(dir.entries() == names{".meshax-lock", "archived", "step_1", "step_3.rolled-back-1", "step_4.rolled-back-1",
                               "step_5.rolled-back-1"});
  CHECK(mx::checkpoint(dir / "archived").step() == 5);
  CHECK(latest_step(run) == 1);
}

TEST_CASE_METHOD(one_run, "a second job cannot change a series until the first has ended") {
  {
    const mx::checkpoint_series run(dir / "run");
    run.save(1, items);
    mx::checkpoint_series(dir / "run/.").save(2, items);  // One job may have several objects.
    for (const mx::index_t step : {50, -1}) check_mentions(from_another_job(dir, step), "another job is saving");
    run.save(3, items);
    CHECK(run.steps() == steps{1, 2, 3});
  }
  check_mentions(from_another_job(dir, 50), "nothing was thrown");
  CHECK(dir.entries("run") == names{"step_50"});
}

TEST_CASE_METHOD(one_run, "where the lock does not hold, one of two jobs still stops") {
  const mx::checkpoint_series run(dir / "run");
  run.save(1, items);
  read_file(dir / "run/.meshax-lock");  // Closing the file ends this process's lock.
  REQUIRE(status_of_child([&] {
            mx::detail::lock_file other;
            other.take(dir / "run");
            _exit(0);
            return 1;
          }) == 0);
  CHECK_ERROR(run.save(2, items), "another job has taken over");
  CHECK(run.steps() == steps{1});
}

}  // namespace series
