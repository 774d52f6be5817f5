// Programs over named axes.

#include <tuple>

#include "port.hpp"

namespace test::ports {

struct example : mx::axis<"example"> {};
struct label : mx::axis<"label"> {};
struct feature : mx::axis<"feature"> {};
using mx::named;

PORT(loss_over_batch_and_mesh) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto batch = mx::shard<spec<x>>(mesh, std::tuple(sample(0, 12), sample(1, 12)));
  const auto loss = [](auto guess, auto target) { return mx::pmean<example, x>((guess - target) * (guess - target)); };
  const auto evaluate = mx::shard_map<spec<>>([&](auto& device, auto guesses, auto targets) {
    return mx::vmap<named<example>, mx::out_axes<mx::broadcast>>(loss)(device, guesses, targets);
  });
  return mx::to_host(std::apply(evaluate, batch));
}

PORT(batch_normalisation) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto input = mx::shard<spec<x, none>>(mesh, sample(0, 12, 5));
  const auto normalise = [](auto row) {
    const auto centred = row - mx::pmean<example, x>(row);
    return centred / mx::sqrt(mx::pmean<example, x>(centred * centred) + 1e-5F);
  };
  const auto layer = mx::shard_map<spec<x, none>>(
      [&](auto& device, auto rows) { return mx::vmap<named<example>>(normalise)(device, rows); });
  return mx::to_host(layer(input));
}

PORT(nearest_centres) {
  const auto mesh = mx::make_mesh<x, y>(devices(4), {2, 2});
  const auto points = mx::shard<spec<x, none>>(mesh, sample(0, 14, 3));
  const auto centres = mx::shard<spec<y, none>>(mesh, sample(1, 6, 3));
  const auto nearest =
      mx::xmap<mx::in_names<named<example, feature>, named<label, feature>>, mx::out_names<named<example>>>(
          [](auto point, auto centre) {
            return mx::argmin<label>(mx::psum<feature>((point - centre) * (point - centre)));
          });
  return mx::to_host(nearest(points, centres));
}

PORT(cumulative_softmax) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto logits = mx::shard<spec<none, x>>(mesh, sample(0, 3, 12));
  const auto distribution =
      mx::xmap<mx::in_names<named<example, label>>, mx::out_names<named<example, label>, named<example>>>(
          [](auto logit) {
            const auto weight = mx::exp(logit - mx::pmax<label>(logit));
            return std::tuple(mx::pscan<label>(weight / mx::psum<label>(weight)), mx::argmax<label>(logit));
          });
  return mx::to_host(distribution(logits));
}

}  // namespace test::ports
