#pragma once

#include <elf.h>
#include <hsa/hsa.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string_view>

// One GPU of ROCm's model mode: its memory, and the few kernels that it can play.
namespace model {

using address = std::uint64_t;

class gpu {
public:
    /// The runtime maps the GPU's address space into this process. What lies past it is the host's.
    template <class T>
    [[nodiscard]] T* at(address where) const {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): packets hold addresses as numbers
        return reinterpret_cast<T*>(where < aperture.size() ? reinterpret_cast<address>(aperture.data()) + where
                                                            : where);
    }

    /// Plays the runtime's own copies and fills. Any other kernel ends at once, having done nothing.
    void run(const hsa_kernel_dispatch_packet_t& packet) const {
        const std::string_view name = kernel_name(packet.kernel_object);
        const auto* arguments = at<const address>(reinterpret_cast<address>(packet.kernarg_address));
        if (name == "__amd_rocclr_copyBuffer.kd") copy(arguments[0], arguments[1], arguments[2]);
        if (name == "__amd_rocclr_fillBufferAligned.kd") fill_for_hip(arguments);
        if (name.empty()) copy_or_fill_for_hsa(arguments);
    }

    std::span<std::byte> aperture;

private:
    void copy(address from, address to, std::size_t bytes) const { std::memmove(at<char>(to), at<char>(from), bytes); }

    /// The arguments are the start, the pattern, its length and element size in one word, and the end.
    void fill_for_hip(const address* arguments) const {
        const std::size_t pattern = (arguments[2] & UINT32_MAX) * (arguments[2] >> 32U);
        const std::size_t bytes = arguments[3] - arguments[0];
        copy(arguments[1], arguments[0], std::min(pattern, bytes));
        for (std::size_t filled = pattern; filled < bytes; filled *= 2)
            copy(arguments[0], arguments[0] + filled, std::min(filled, bytes - filled));
    }

    /// HSA's kernels have no names. A copy lists a source and a target for each of its phases and for its end, which
    /// makes five pairs if both are aligned alike and otherwise three. A fill lists two starts, its end and its value.
    void copy_or_fill_for_hsa(const address* arguments) const {
        const auto is_copy = [&](std::size_t pairs) {
            for (std::size_t pair = 1; pair < pairs; ++pair)
                if (arguments[2 * pair + 1] - arguments[2 * pair] != arguments[1] - arguments[0]) return false;
            return true;
        };
        const std::size_t pairs = (arguments[1] - arguments[0]) % 4 == 0 ? 5 : 3;
        if (is_copy(pairs)) return copy(arguments[0], arguments[1], arguments[2 * pairs - 2] - arguments[0]);
        std::fill(at<std::uint32_t>(arguments[0]), at<std::uint32_t>(arguments[2]),
                  static_cast<std::uint32_t>(arguments[3]));
    }

    /// From the ELF image that the kernel's descriptor lies in; empty if it lies in none.
    [[nodiscard]] std::string_view kernel_name(address descriptor) const {
        constexpr address page = 4096;
        const address first = start_of_allocation(descriptor);
        for (address image = descriptor / page * page; image >= first && image > 0; image -= page)
            if (std::memcmp(at<char>(image), ELFMAG, SELFMAG) == 0) return symbol_in(image, descriptor - image);
        return {};
    }
    [[nodiscard]] std::string_view symbol_in(address image, address offset) const {
        const auto* header = at<const Elf64_Ehdr>(image);
        std::map<Elf64_Sxword, address> tables;
        for (const Elf64_Phdr& segment : std::span{at<const Elf64_Phdr>(image + header->e_phoff), header->e_phnum})
            for (const auto* entry = at<const Elf64_Dyn>(image + segment.p_vaddr);
                 segment.p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; ++entry)
                tables[entry->d_tag] = image + entry->d_un.d_ptr;
        if (!tables.contains(DT_HASH)) return "unknown";
        const Elf64_Word count = at<const Elf64_Word>(tables[DT_HASH])[1];
        for (const Elf64_Sym& symbol : std::span{at<const Elf64_Sym>(tables[DT_SYMTAB]), count})
            if (symbol.st_value == offset) return at<const char>(tables[DT_STRTAB] + symbol.st_name);
        return {};
    }
    [[nodiscard]] address start_of_allocation(address inside) const;
};

/// The starts of all GPUs' allocations, which share one address space.
struct allocations {
    std::mutex lock;
    std::map<address, std::size_t> sizes;
};
inline allocations& all_allocations() {
    static auto* const shared = new allocations; // the runtime frees memory after static objects have gone
    return *shared;
}

inline address gpu::start_of_allocation(address inside) const {
    allocations& all = all_allocations();
    const std::lock_guard locked{all.lock};
    return std::prev(all.sizes.upper_bound(inside))->first;
}

} // namespace model
