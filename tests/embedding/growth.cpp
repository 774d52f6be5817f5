// A table's memory, as it grows and when it goes.

#include <algorithm>
#include <memory_resource>
#include <optional>

#include "plain_table.hpp"

namespace test::streams {

inline floats values_for(const key_list& keys) {
  floats values;
  for (const std::int64_t key : keys) values.push_back(static_cast<float>(key + 1));
  return values;
}

struct note_address {
  mx::embedding_view<std::int64_t, float> table;
  std::uintptr_t* addresses;

  MESHAX_DEVICE void operator()(index_t key) const {
    addresses[key] = reinterpret_cast<std::uintptr_t>(table.find(key));
  }
};

SUITE_CASE("growth moves no row and loses no key, stays under the cap, and takes little more than the keys need",
           "[one-process]") {
  on_each(line(1), [](line_device& device) {
    // Past 72,000 keys the index has several pages, and on a CPU, calls come between their moves.
    const index_t most = simulated ? 80'000 : 1'300'000;
    const index_t batch = simulated ? 8000 : 5000;
    const mx::table_options options = holding(platform::on_host ? most : 0, {});
    table_type table = make_table(device, 1, options);
    const auto addresses = [&] {
      const auto all = mx::empty<std::uintptr_t>(device, 100);
      launch(device.stream(), 100, note_address{table.device_view(), all.data()});
      const auto copied = mx::to_host(device, all);
      return std::vector(copied.begin(), copied.end());
    };
    for (index_t key = 0; key < 100; key += 10) insert(device, table, iota<std::int64_t>(10, key));
    const auto at_first = addresses();
    for (index_t first = 0; first < most; first += batch) {
      const key_list keys = iota<std::int64_t>(batch, first);
      assign(device, table, keys, values_for(keys));
      const key_list again = iota<std::int64_t>(50, 100 + first / 3);
      REQUIRE(table.erase(mx::to_device(device, again)) == 50);
      REQUIRE(present(device, table, again).empty());
      assign(device, table, again, values_for(again));
      CHECK(table.memory_bytes() <= static_cast<std::size_t>(table.size() * (12 + 44) + (index_t{36} << 20)));
      if (options.max_bytes != 0) CHECK(table.memory_bytes() <= options.max_bytes);
    }
    CHECK(table.size() == most);
    const key_list all = iota<std::int64_t>(most);
    CHECK((find(device, table, all) == values_for(all)));
    CHECK(addresses() == at_first);

    const auto keys = mx::empty<std::int64_t>(device, most - 7);
    const auto rows = mx::empty<float>(device, most - 7, 1);
    table.export_entries(7, mx::into(keys), mx::into(rows));
    const auto exported = mx::to_host(device, keys);
    CHECK((download_rows(device, rows) == values_for({exported.begin(), exported.end()})));
  });
}

SUITE_CASE("the first new key after an exact reservation adds little memory", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    table_type table = make_table(device, 1024);
    table.reserve(simulated ? 64 : 65536);
    const std::size_t before = table.memory_bytes();
    for (index_t first = 0, room = table.capacity(); first <= room; first += 64)
      insert(device, table, iota<std::int64_t>(64, first));
    CHECK(table.memory_bytes() > before);
    CHECK(table.memory_bytes() <= before + (std::size_t{17} << 20));
  });
}

#ifdef MESHAX_TEST_GPU
SUITE_CASE("a destroyed table's memory goes back to the driver at the next wait", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const auto free_after_wait = [&] {
      device.synchronize();
      std::size_t free = 0;
      std::size_t total = 0;
      REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
      return free;
    };
    std::optional<table_type> table = make_table(device, 1024, {.capacity = simulated ? 8192 : 65536});
    const std::size_t bytes = table->memory_bytes();
    const std::size_t before = free_after_wait();
    table.reset();
    CHECK(free_after_wait() >= before + bytes / 2);
  });
}
#else
/// It counts the bytes in use, and fails once when told to.
struct watched_memory {
  std::size_t in_use = 0;
  std::size_t peak = 0;
  int fails_in = -1;  // allocations

  void* allocate(std::size_t bytes, std::size_t alignment) {
    const bool fails = fails_in == 0;
    if (fails_in >= 0) --fails_in;
    if (fails) throw std::bad_alloc();
    peak = std::max(peak, in_use += bytes);
    return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  }
  void deallocate(void* data, std::size_t bytes, std::size_t alignment) {
    in_use -= bytes;
    std::pmr::new_delete_resource()->deallocate(data, bytes, alignment);
  }

  line_mesh mesh() {
    return line(1, {.cpu_allocator = [this](int /*id*/) { return this; }});
  }
};

SUITE_CASE("the allocator never sees much more than max_bytes, whatever steps the index grows by", "[one-process]") {
  watched_memory memory;
  on_each(memory.mesh(), [&](line_device& device) {
    // The index has two pages when it moves to its last size.
    for (const index_t capacity : {1107, 8443, 17000}) {
      const std::size_t before = memory.peak = memory.in_use;
      const mx::table_options options{.capacity = capacity, .max_bytes = 19'000'000};
      auto table = mx::make_embedding_table<std::int32_t, float>(device, 1, mx::sgd{}, options);
      floats rows(500);
      for (std::int32_t first = 0; first < table.max_size() / 4; first += 500)
        table.find_or_insert(iota<std::int32_t>(500, first), mx::into(mx::view<float, 2>(rows.data(), 500, 1)));
      table.reserve(table.max_size());
      CHECK(memory.peak - before <= options.max_bytes + (32 << 10));
    }
  });
}

SUITE_CASE("an update that runs out of memory has changed no row, or the table says that it may have",
           "[one-process]") {
  watched_memory memory;
  on_each(memory.mesh(), [&](line_device& device) {
    const key_list keys = iota<std::int64_t>(100, 40);
    const floats ones(keys.size(), 1);
    for (int allocation = 0; memory.fails_in < 0; ++allocation) {
      CAPTURE(allocation);
      table_type table =
          make_table(device, 1, holding(120, {.when_full = mx::full_policy::evict, .expire_after = 1}), mx::sgd{1});
      update(device, table, iota<std::int64_t>(50), floats(50, 0));
      memory.fails_in = allocation;
      try {
        table.update(keys, matrix(ones, 100, 1));
      } catch (const mx::error&) {
        if (table.steps() == 1) {
          table.update(keys, matrix(ones, 100, 1));
        } else {
          CHECK_ERROR(table.update(keys, matrix(ones, 100, 1)), "may hold part of a step");
          table.set_steps(2);
        }
      }
      const int left = std::exchange(memory.fails_in, -1);
      CHECK(find(device, table, keys) == floats(keys.size(), -1));
      memory.fails_in = left;
    }
  });
}

SUITE_CASE("keys that were chosen to fill a page of the index are an error, and no hang", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    table_type table = make_table(device, 1, {.capacity = 2 * mx::detail::index_page_slots});
    key_list keys;
    for (std::int64_t key = 0; std::ssize(keys) < mx::detail::index_page_slots; ++key) {
      if (mx::detail::index_hash(key) < mx::detail::all_hashes / 4) keys.push_back(key);
    }
    std::int64_t last = keys.back() + 1;
    while (mx::detail::index_hash(last) >= mx::detail::all_hashes / 4) ++last;
    insert(device, table, keys);
    CHECK(table.erase(key_list{keys[0], last, keys[0]}) == 1);
    CHECK(present(device, table, {keys[0], keys[1], last}) == key_list{keys[1]});
    CHECK_ERROR(insert(device, table, {keys[0], last}), "has lost keys");
    table.clear();
    insert(device, table, {last});
    CHECK(table.size() == 1);
  });
}
#endif

}  // namespace test::streams
