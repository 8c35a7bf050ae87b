#pragma once

#include <affinity/core/memory_size.hpp>

#include <atomic>
#include <bit>
#include <memory>

namespace AFFINITY_NAMESPACE::detail {

/// Every block's address and size are multiples of this.
inline constexpr std::size_t block_alignment = 256;

[[nodiscard]] inline void* pointer_to(std::uintptr_t address) {
    return reinterpret_cast<void*>(address); // NOLINT(performance-no-int-to-ptr): device addresses are only numbers
}

/// A piece of one chunk. Pieces of different chunks never merge, even where their addresses touch.
struct extent {
    std::uintptr_t address = 0;
    std::size_t size = 0;
    std::uint32_t chunk = 0;
};

/// A constant-time coalescing heap (two-level segregated fit) over memory that it never touches.
/// Any block can be taken out and put into another heap, where it merges with whatever it meets.
/// Only `prepare` and `take_from` allocate; call `prepare` before each `allocate`, `insert` and `remove`.
class heap {
public:
    enum class state : std::uint8_t { free, live, edge };

    /// Each run of touching blocks lies between two edges, so a block always has both neighbours.
    struct alignas(64) block {
        std::uintptr_t address = 0; ///< of an edge: with `start_edge` or `end_edge` added
        std::size_t size = 0;
        block* before = nullptr;
        block* after = nullptr;
        block* next = nullptr;  ///< in its bin if free; otherwise in its bucket of the address table
        block** link = nullptr; ///< the pointer to it in that list
        std::uint32_t chunk = 0;
        std::uint16_t bin = 0;
        state is = state::edge;
        bool in_buffer = false; ///< a mark for the heap's user, cleared whenever a block becomes live
    };

    heap() : buckets_(std::size_t{1} << first_table_bits, &end_) { bins_.fill(&end_); }
    heap(const heap&) = delete;
    heap& operator=(const heap&) = delete;

    void prepare() {
        if (spare_count_ < most_new_blocks) [[unlikely]]
            add_spares();
    }

    /// A free block of at least `size` and close to it, or null. Misses only blocks within 1/16 of `size`.
    [[nodiscard]] block* fit(std::size_t size) const {
        const std::size_t own = bin_of(size);
        const std::size_t first = own + (bins_[own]->size < size ? 1 : 0);
        // Written to compile without branches, which random sizes would mispredict.
        const std::size_t word = first / 64;
        const std::uint64_t here = filled_[word] & (~std::uint64_t{0} << first % 64);
        const std::uint64_t words = (filled_words_ & (~std::uint64_t{1} << word)) | std::uint64_t{here != 0} << word;
        if (words == 0) return nullptr;
        const auto found = static_cast<std::size_t>(std::countr_zero(words));
        const std::uint64_t bits = here | (filled_[found] & (std::uint64_t{here != 0} - 1));
        return bins_[found * 64 + static_cast<std::size_t>(std::countr_zero(bits))];
    }

    /// As `fit`, but never misses, at the price of a walk through one bin.
    [[nodiscard]] block* exact_fit(std::size_t size) const {
        if (block* found = fit(size)) return found;
        for (block* next = bins_[bin_of(size)]; next != &end_; next = next->next)
            if (next->size >= size) return next;
        return nullptr;
    }

    /// Makes the first `size` bytes of a free block live.
    block* allocate(block* found, std::size_t size) {
        unbin(found);
        if (found->size > size) {
            block* rest = new_block(found->address + size, found->size - size, found->chunk);
            join(rest, found->after);
            join(found, rest);
            found->size = size;
            rebin(rest);
        }
        make_live(found);
        return found;
    }

    /// Null unless a live block starts at `pointer`.
    [[nodiscard]] block* find_live(const void* pointer) const {
        block* found = find(reinterpret_cast<std::uintptr_t>(pointer));
        return found != nullptr && found->is == state::live ? found : nullptr;
    }

    void free(block* live) {
        unlist(live);
        count_live(-live->size);
        if (block* before = live->before; before->is == state::free) {
            unbin(before);
            live->address = before->address;
            live->size += before->size;
            join(before->before, live);
            recycle(before);
        }
        if (block* after = live->after; after->is == state::free) {
            unbin(after);
            live->size += after->size;
            join(live, after->after);
            recycle(after);
        }
        rebin(live);
    }

    /// Adds memory as one live block.
    block* insert(const extent& piece) {
        block* added = new_block(piece.address, piece.size, piece.chunk);
        block* touching = find(piece.address + end_edge);
        if (touching != nullptr && touching->chunk == piece.chunk) {
            join(touching->before, added);
            drop_edge(touching);
        } else {
            join(new_edge(piece.address + start_edge, piece.chunk), added);
        }
        touching = find(piece.address + piece.size + start_edge);
        if (touching != nullptr && touching->chunk == piece.chunk) {
            join(added, touching->after);
            drop_edge(touching);
        } else {
            join(added, new_edge(piece.address + piece.size + end_edge, piece.chunk));
        }
        make_live(added);
        total_bytes_ += piece.size;
        return added;
    }

    /// Takes a live or free block out of the heap.
    extent remove(block* leaving) {
        const extent piece{leaving->address, leaving->size, leaving->chunk};
        if (leaving->is == state::free) {
            unbin(leaving);
        } else {
            unlist(leaving);
            count_live(-piece.size);
        }
        if (leaving->before->is == state::edge) {
            drop_edge(leaving->before);
        } else {
            join(leaving->before, new_edge(piece.address + end_edge, piece.chunk));
        }
        if (leaving->after->is == state::edge) {
            drop_edge(leaving->after);
        } else {
            join(new_edge(piece.address + piece.size + start_edge, piece.chunk), leaving->after);
        }
        recycle(leaving);
        total_bytes_ -= piece.size;
        return piece;
    }

    /// Brings a live or free block over from another heap. It arrives live.
    block* take_from(heap& source, block* moving) {
        source.prepare();
        prepare();
        return insert(source.remove(moving));
    }

    /// The free block that is exactly `piece`, with no neighbours; or null.
    [[nodiscard]] block* find_alone(const extent& piece) const {
        const block* edge = find(piece.address + start_edge);
        return edge != nullptr && edge->after->is == state::free && edge->after->size == piece.size ? edge->after
                                                                                                    : nullptr;
    }

    /// A free block within 1/16 of the largest, or null.
    [[nodiscard]] block* top() const {
        if (filled_words_ == 0) return nullptr;
        const auto word = static_cast<std::size_t>(63 - std::countl_zero(filled_words_));
        return bins_[word * 64 + static_cast<std::size_t>(63 - std::countl_zero(filled_[word]))];
    }

    [[nodiscard]] std::size_t largest_free() const {
        std::size_t largest = 0;
        for (const block* next = top(); next != nullptr && next != &end_; next = next->next)
            largest = std::max(largest, next->size);
        return largest;
    }

    /// The only member that may be read while another thread works on the heap.
    [[nodiscard]] std::size_t live_bytes() const { return live_bytes_.load(std::memory_order_relaxed); }
    [[nodiscard]] std::size_t free_bytes() const { return total_bytes_ - live_bytes(); }

private:
    static constexpr std::uintptr_t start_edge = 1;
    static constexpr std::uintptr_t end_edge = 2;
    static constexpr std::size_t most_new_blocks = 4; ///< enough for `insert` or `remove`, with an `allocate`
    static constexpr unsigned first_table_bits = 8;
    static constexpr std::size_t bin_words = 11; ///< 16 bins for each doubling, up to `largest_size`

    [[nodiscard]] static std::size_t bin_of(std::size_t size) {
        const std::size_t units = size / block_alignment;
        const auto shift = static_cast<std::size_t>(59 - std::countl_zero(units | 16U));
        return shift * 16 + (units >> shift);
    }

    static void join(block* first, block* second) {
        first->after = second;
        second->before = first;
    }
    static void push(block*& head, block* added) {
        added->next = head;
        added->link = &head;
        head->link = &added->next;
        head = added;
    }
    static void unlist(block* listed) {
        *listed->link = listed->next;
        listed->next->link = listed->link;
    }

    void rebin(block* freed) {
        const std::size_t bin = bin_of(freed->size);
        freed->is = state::free;
        freed->bin = static_cast<std::uint16_t>(bin);
        push(bins_[bin], freed);
        filled_[bin / 64] |= std::uint64_t{1} << bin % 64;
        filled_words_ |= std::uint64_t{1} << bin / 64;
    }
    void unbin(block* taken) {
        const std::size_t bin = taken->bin;
        unlist(taken);
        filled_[bin / 64] ^= std::uint64_t{bins_[bin] == &end_} << bin % 64;
        filled_words_ ^= std::uint64_t{filled_[bin / 64] == 0} << bin / 64;
    }

    [[nodiscard]] std::size_t bucket_of(std::uintptr_t address) const {
        return (address * 0x9E3779B97F4A7C15) >> table_shift_;
    }
    [[nodiscard]] block* find(std::uintptr_t address) const {
        block* next = buckets_[bucket_of(address)];
        while (next != &end_ && next->address != address) next = next->next;
        return next != &end_ ? next : nullptr;
    }
    void make_live(block* taken) {
        taken->is = state::live;
        taken->in_buffer = false;
        push(buckets_[bucket_of(taken->address)], taken);
        count_live(taken->size);
    }
    void count_live(std::size_t change) { live_bytes_.store(live_bytes() + change, std::memory_order_relaxed); }

    block* new_block(std::uintptr_t address, std::size_t size, std::uint32_t chunk) {
        block* made = spare_;
        spare_ = made->next;
        --spare_count_;
        made->address = address;
        made->size = size;
        made->chunk = chunk;
        return made;
    }
    void recycle(block* unused) {
        unused->next = spare_;
        spare_ = unused;
        ++spare_count_;
    }
    block* new_edge(std::uintptr_t address, std::uint32_t chunk) {
        block* edge = new_block(address, 0, chunk);
        edge->is = state::edge;
        push(buckets_[bucket_of(address)], edge);
        return edge;
    }
    void drop_edge(block* edge) {
        unlist(edge);
        recycle(edge);
    }

    /// Doubles the blocks, and the address table with them, so that its chains stay short.
    [[gnu::noinline]] void add_spares() {
        std::vector<block*> buckets(2 * buckets_.size(), &end_);
        std::vector<block>& added = storage_.emplace_back(buckets_.size() / 4);
        for (block& spare : added) recycle(&spare);
        buckets.swap(buckets_);
        --table_shift_;
        for (block* next : buckets)
            while (next != &end_) {
                block* moved = next;
                next = next->next;
                push(buckets_[bucket_of(moved->address)], moved);
            }
    }

    block end_; ///< ends every list, so that linking needs no test
    std::uint64_t filled_words_ = 0;
    std::array<std::uint64_t, bin_words> filled_{};
    block* spare_ = nullptr;
    std::size_t spare_count_ = 0;
    std::atomic<std::size_t> live_bytes_{0};
    std::size_t total_bytes_ = 0;
    unsigned table_shift_ = 64 - first_table_bits;
    std::vector<block*> buckets_; ///< live blocks and edges, by address
    std::array<block*, bin_words * 64> bins_{};
    std::vector<std::vector<block>> storage_;
};

} // namespace AFFINITY_NAMESPACE::detail
