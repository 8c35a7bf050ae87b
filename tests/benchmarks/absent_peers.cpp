// A peer's own file replaces these where the peer is installed.

#include "contender.hpp"

namespace bench {

[[gnu::weak]] std::vector<contender> rmm_contenders() { return {{"RMM pool"}, {"RMM arena"}}; }
[[gnu::weak]] std::vector<contender> torch_contenders() { return {{"PyTorch"}}; }

} // namespace bench
