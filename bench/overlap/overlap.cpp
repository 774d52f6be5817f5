// How much of a lookup's transfer the ring hides behind the functor, between two MPI ranks on a slow TCP link.
//
//   bench_overlap [--mbit RATE] [--sweep] [--trace FILE]
//
// --sweep also times the ring at several chunk sizes. --trace records the blocking exchange, then the ring.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include <meshax/meshax.hpp>
#include <meshax/mpi.hpp>

#include "slow_link.hpp"
#include "timing.hpp"

namespace {

namespace mx = meshax;
struct ranks : mx::axis<"ranks", 2> {};
using device = mx::device<mx::mesh<mx::cpu::platform, ranks>>;
using key = std::int64_t;

constexpr mx::index_t ids_a_rank = 1 << 16;
constexpr mx::index_t table_keys = 1 << 18;
constexpr mx::index_t width = 64;
constexpr mx::index_t row_bytes = width * sizeof(float);
constexpr int rounds = 9;

/// An embedding that is decoded on its owner: a stored row, then `layers` residual dense layers.
class decoder {
 public:
  explicit decoder(int rank) : rows_(table_keys / 2 * width), weights_(width * width) {
    std::mt19937 random(rank);
    std::uniform_real_distribution<float> small(-0.01F, 0.01F);
    std::ranges::generate(rows_, [&] { return small(random); });
    std::ranges::generate(weights_, [&] { return small(random); });
  }

  /// Not inlined, so that every variant runs the same code.
  [[gnu::noinline]] void operator()(const key* keys, float* out, mx::index_t count) const {
    for (mx::index_t k = 0; k < count; ++k, out += width) {
      std::memcpy(out, &rows_[keys[k] / 2 * width], row_bytes);
      for (int layer = 0; layer < layers; ++layer) {
        using pack [[gnu::vector_size(32)]] = float;
        pack sums[width / 8] = {};
        for (mx::index_t i = 0; i < width; ++i) {
          for (mx::index_t j = 0; j < width / 8; ++j) {
            pack weights;
            std::memcpy(&weights, &weights_[i * width + j * 8], sizeof(pack));
            sums[j] += out[i] * weights;
          }
        }
        for (mx::index_t j = 0; j < width; ++j) out[j] += std::max(float{sums[j / 8][j % 8]}, 0.0F);
      }
    }
  }

  int layers = 8;

 private:
  std::vector<float> rows_;
  std::vector<float> weights_;
};

/// The lookup with MPI_Alltoallv. It borrows the ring's routing and its scatter, so only the exchange differs. A rank's
/// own keys and rows are not copied.
class blocking_lookup {
 public:
  blocking_lookup(device& self, const decoder& table) : self_(self), table_(table), me_(self.id()), peer_(1 - me_) {}

  void use(const mx::detail::routing_state& routing) { routing_ = &routing; }

  void send_keys() {
    swap(routing_->keys.as<key>() + wanted(peer_).start, wanted(peer_).size(), asked_.data(), asked(), 8);
  }

  void serve() {
    const mx::trace_scope scope(self_, "serve keys");
    table_(routing_->keys.as<key>() + wanted(me_).start, &fetched_[wanted(me_).start * width], wanted(me_).size());
    table_(asked_.data(), served_.data(), asked());
  }

  void send_rows() {
    swap(served_.data(), asked(), &fetched_[wanted(peer_).start * width], wanted(peer_).size(), row_bytes);
  }

  void scatter(float* out) const {
    const mx::trace_scope scope(self_, "unpack");
    const mx::detail::row_scatter land(*routing_, mx::detail::as_bytes(out), row_bytes, row_bytes);
    land({0, routing_->wanted.total()}, mx::detail::as_bytes(fetched_.data()));
  }

 private:
  mx::interval wanted(int owner) const { return routing_->wanted[owner]; }
  mx::index_t asked() const { return routing_->asked[peer_].size(); }

  template <class T>
  void swap(const T* from, mx::index_t sent, T* to, mx::index_t received, mx::index_t bytes_each) const {
    const mx::trace_scope scope(self_, "MPI_Alltoallv");
    std::array<int, 2> out{};
    std::array<int, 2> in{};
    const std::array<int, 2> starts{};
    out[peer_] = static_cast<int>(sent * bytes_each);
    in[peer_] = static_cast<int>(received * bytes_each);
    MPI_Alltoallv(from, out.data(), starts.data(), MPI_BYTE, to, in.data(), starts.data(), MPI_BYTE, MPI_COMM_WORLD);
  }

  device& self_;
  const decoder& table_;
  int me_;
  int peer_;
  const mx::detail::routing_state* routing_ = nullptr;
  std::vector<key> asked_ = std::vector<key>(ids_a_rank);
  std::vector<float> served_ = std::vector<float>(ids_a_rank * width);
  std::vector<float> fetched_ = std::vector<float>(ids_a_rank * width);
};

/// The slower rank's time.
double milliseconds_on_both(const std::function<void()>& f) {
  MPI_Barrier(MPI_COMM_WORLD);
  double time = bench::milliseconds_of(f);
  MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return time;
}

double fastest(const std::function<void()>& f) {
  return std::min({milliseconds_on_both(f), milliseconds_on_both(f), milliseconds_on_both(f)});
}

using variants = std::vector<std::pair<std::string, std::function<void()>>>;

/// Medians. The variants take turns, so that a slow spell of the machine hits them all.
std::map<std::string, double> time_in_turns(const variants& all, int turns) {
  std::map<std::string, std::vector<double>> times;
  for (int round = -1; round < turns; ++round) {
    for (const auto& [name, f] : all) {
      const double time = milliseconds_on_both(f);
      if (round >= 0) times[name].push_back(time);
    }
  }
  std::map<std::string, double> medians;
  for (const auto& [name, list] : times) medians[name] = bench::median(list);
  return medians;
}

struct settings {
  int mbit = 1000;
  bool sweep = false;
  bool is_rank = false;
  std::string trace;
};

/// Prints the figures if `report`. Otherwise runs each side once, with the number of layers found before.
void compare(device& self, decoder& table, const settings& given, bool report) {
  std::mt19937_64 random(self.id());
  std::vector<key> host_ids(ids_a_rank);
  std::ranges::generate(host_ids, [&] { return static_cast<key>(random() % table_keys); });
  const auto ids = mx::to_device(self, host_ids);
  auto by_ring = mx::zeros<float>(self, ids_a_rank, width);
  auto by_blocking = mx::zeros<float>(self, ids_a_rank, width);
  const auto serve = mx::on_stream(
      [&](auto keys, auto rows, auto /*stream*/) { table(keys.data_handle(), rows.data_handle(), keys.extent(0)); });
  const auto ring_with = [&](mx::index_t chunk_rows) {
    const auto ring = std::make_shared<mx::ring<key, float, mx::cpu::platform>>(
        mx::make_ring<key, float, ranks>(self, width, {.chunk_rows = chunk_rows}));
    return [&, ring] { mx::ring_lookup(*ring, ids, serve, mx::into(by_ring)); };
  };

  auto router = mx::make_ring<key, float, ranks>(self, width);
  blocking_lookup plain(self, table);
  const auto route = [&] {
    const auto one = mx::leg(router, ids);
    mx::detail::route_legs("the blocking lookup", one);
    plain.use(one.routing());
  };
  const auto blocking = [&] {
    const mx::trace_scope scope(self, "blocking lookup");
    route();
    plain.send_keys();
    plain.serve();
    plain.send_rows();
    plain.scatter(by_blocking.data());
  };
  variants all{{"transfer_ms", [&] { plain.send_keys(), plain.send_rows(); }}, {"lookup_ms", [&] { plain.serve(); }}};
  route();
  if (report) {
    const double transfer = fastest(all[0].second);
    for (int step = 0; step < 2; ++step) {
      table.layers = std::max(1, static_cast<int>(std::lround(table.layers * transfer / fastest(all[1].second))));
    }
  } else {
    all.clear();
  }
  all.emplace_back("blocking_ms", blocking);
  all.emplace_back("ring_ms", ring_with(0));
  for (mx::index_t kib = 32; report && given.sweep && kib <= 2048; kib *= 2) {
    all.emplace_back("ring_" + std::to_string(kib) + "_kib_ms", ring_with(kib * 1024 / row_bytes));
  }
  auto times = time_in_turns(all, report ? (given.sweep ? 3 : rounds) : 1);
  mx::detail::require(std::equal(by_ring.data(), by_ring.data() + by_ring.size(), by_blocking.data()),
                      "the ring's rows differ from the blocking exchange's");
  if (!report || self.id() != 0) return;
  std::printf("# %d Mbit/s; %ld ids a rank; rows of %ld floats through %d dense layers\n", given.mbit, ids_a_rank,
              width, table.layers);
  for (const auto& [name, f] : all) bench::report(name, times[name]);
  bench::report("hidden_fraction",
                (times["blocking_ms"] - times["ring_ms"]) / std::min(times["transfer_ms"], times["lookup_ms"]));
}

void run_rank(const settings& given) {
  const auto mesh = mx::make_mesh<ranks>(mx::mpi::devices());
  decoder table(mesh.first_local());
  const auto run = mx::shard_map(mesh, [&](device& self, bool report) { compare(self, table, given, report); });
  run(true);
  if (given.trace.empty()) return;
  const mx::trace trace(mesh);
  run(false);
  trace.save(given.trace);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  settings given;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const bool has_value = i + 1 < arguments.size();
    if (arguments[i] == "--sweep") {
      given.sweep = true;
    } else if (arguments[i] == "--as-rank") {
      given.is_rank = true;
    } else if (arguments[i] == "--trace" && has_value) {
      given.trace = arguments[++i];
    } else if (arguments[i] == "--mbit" && has_value && std::atoi(arguments[i + 1].c_str()) > 0) {
      given.mbit = std::atoi(arguments[++i].c_str());
    } else {
      std::fputs("usage: bench_overlap [--mbit RATE] [--sweep] [--trace FILE]\n", stderr);
      return 2;
    }
  }
  arguments.emplace_back("--as-rank");
  if (!given.is_rank) return bench::run_on_slow_link(given.mbit, arguments);
  run_rank(given);
} catch (const std::exception& cause) {
  std::fprintf(stderr, "bench_overlap: %s\n", cause.what());
  return 1;
}
