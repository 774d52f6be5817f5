#include <meshax/embedding.hpp>
#include <meshax/meshax.hpp>

namespace mx = meshax;
struct x : mx::axis<"x"> {};

struct sign_descent {
#ifdef FAIL_OPTIMIZER_WITHOUT_NAME  // host: an optimiser needs a static constexpr std::string_view name
#else
  static constexpr std::string_view name = "sign_descent";
#endif
#ifdef FAIL_OPTIMIZER_WITHOUT_SIZES  // host: an optimiser needs static constexpr int element_state and row_state
#else
  static constexpr int element_state = 0;
#endif
#ifdef FAIL_ROW_STATE_WITHOUT_ROW_RULE  // host: rule needs the const members row_term
  static constexpr int row_state = 1;
#else
  static constexpr int row_state = 0;
#endif

  struct step_rule {
#ifdef FAIL_RULE_THAT_OWNS_MEMORY  // host: it must be trivially copyable
    std::vector<float> rates;
#endif
#ifdef FAIL_RULE_WITHOUT_STATE  // host: rule needs float operator
    float operator()(float weight, float gradient) const;
#else
    float operator()(float weight, float gradient, float* /*state*/) const {
      return weight + (gradient > 0 ? -1.0F : 1.0F);
    }
#endif
  };

#ifdef FAIL_OPTIMIZER_WITHOUT_RULE  // host: an optimiser needs a const member function rule
#else
  step_rule rule() const { return {}; }
#endif
};

void train(mx::device<mx::mesh<mx::cpu::platform, x>>& device) {
  auto ring = mx::make_ring<int, float, x>(device, 2);
  auto table = mx::make_embedding_table<int, float>(device, 2, sign_descent{});
  const auto ids = mx::zeros<int>(device, 4);
  mx::ring_push(ring, ids, mx::zeros<float>(device, 4, 2), table.updater());
#ifdef FAIL_INTEGER_GRADIENTS  // host: must be float, double, half or bfloat16
  mx::ring_push(ring, ids, mx::zeros<int>(device, 4, 2), table.updater());
#endif
#ifdef FAIL_OTHER_KEY_TYPE  // host: keys of rank 1 and its key type
  table.erase(mx::zeros<long>(device, 4));
#endif
}

int main() {}
