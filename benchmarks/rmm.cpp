// RMM's pool and arena over cudaMalloc, where RMM is installed.

#include "harness.hpp"

#include <rmm/mr/device/arena_memory_resource.hpp>
#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>

namespace bench {
namespace {

using upstream = rmm::mr::cuda_memory_resource;

/// Both are at their best with all their memory in one piece from the start, so "held" says nothing of them.
template <class Resource>
class rmm_allocator {
public:
    rmm_allocator(std::size_t budget, std::size_t /*threads*/) : resource_{make(budget > 0 ? budget : 16384 * mib)} {}
    [[nodiscard]] static std::size_t peak_held() { return 0; }

    struct worker : peer_worker<worker> {
        explicit worker(rmm_allocator& allocator) : resource{allocator.resource_} {}
        [[nodiscard]] void* allocate(std::size_t bytes) const {
            return resource.allocate(bytes, rmm::cuda_stream_view{this->stream()});
        }
        void deallocate(void* pointer, std::size_t bytes) const {
            resource.deallocate(pointer, bytes, rmm::cuda_stream_view{this->stream()});
        }
        Resource& resource;
    };

private:
    Resource make(std::size_t bytes) {
        if constexpr (std::same_as<Resource, rmm::mr::pool_memory_resource<upstream>>) {
            return Resource{&upstream_, bytes, bytes};
        } else {
            return Resource{&upstream_, bytes};
        }
    }

    upstream upstream_;
    Resource resource_;
};

const registration rmm_resources{{contender_for<rmm_allocator<rmm::mr::pool_memory_resource<upstream>>>("RMM pool"),
                                  contender_for<rmm_allocator<rmm::mr::arena_memory_resource<upstream>>>("RMM arena")}};

} // namespace
} // namespace bench
