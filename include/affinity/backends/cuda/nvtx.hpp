#pragma once

#include <affinity/backends/cuda/cuda.hpp>

#include <nvtx3/nvToolsExtMem.h>

#include <cstdlib>

namespace AFFINITY_NAMESPACE::detail {

/// Shows the pool's blocks to compute-sanitizer.
class nvtx_tool final : public memory_tool {
public:
    explicit nvtx_tool(nvtxDomainHandle_t domain) : domain_{domain} {}

    void* add_chunk(const void* start, std::size_t bytes) override {
        const nvtxMemVirtualRangeDesc_t range{bytes, start};
        auto heap = described<nvtxMemHeapDesc_t>();
        heap.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR;
        heap.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
        heap.typeSpecificDescSize = sizeof range;
        heap.typeSpecificDesc = &range;
        return nvtxMemHeapRegister(domain_, &heap);
    }
    void remove_chunk(void* name) override { nvtxMemHeapUnregister(domain_, static_cast<nvtxMemHeapHandle_t>(name)); }

    void add_block(void* chunk, const void* start, std::size_t bytes) override {
        const nvtxMemVirtualRangeDesc_t range{bytes, start};
        auto regions = described<nvtxMemRegionsRegisterBatch_t>();
        regions.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
        regions.heap = static_cast<nvtxMemHeapHandle_t>(chunk);
        regions.regionCount = 1;
        regions.regionDescElementSize = sizeof range;
        regions.regionDescElements = &range;
        nvtxMemRegionsRegister(domain_, &regions);
    }
    void remove_block(const void* start) override {
        const nvtxMemRegionRef_t region{start};
        auto regions = described<nvtxMemRegionsUnregisterBatch_t>();
        regions.refType = NVTX_MEM_REGION_REF_TYPE_POINTER;
        regions.refCount = 1;
        regions.refElementSize = sizeof region;
        regions.refElements = &region;
        nvtxMemRegionsUnregister(domain_, &regions);
    }

private:
    template <class Description>
    [[nodiscard]] static Description described() {
        Description made{};
        made.extCompatID = NVTX_EXT_COMPATID_MEM;
        made.structSize = sizeof made;
        return made;
    }

    nvtxDomainHandle_t domain_;
};

template <>
struct memory_tool_of<cuda> {
    /// A tool names its library in this variable. Its domains may be null.
    [[nodiscard]] static std::unique_ptr<memory_tool> attach() {
        if (std::getenv("NVTX_INJECTION64_PATH") == nullptr) return nullptr;
        return std::make_unique<nvtx_tool>(nvtxDomainCreateA("affinity"));
    }
};

} // namespace AFFINITY_NAMESPACE::detail
