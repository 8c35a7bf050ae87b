#pragma once

#include <affinity/api/memory_size.hpp>

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace AFFINITY_NAMESPACE::detail {

/// Every block's address and size are multiples of this.
inline constexpr std::size_t block_alignment = 256;
/// Blocks up to this size are kept together, in chunks of `small_chunk`.
inline constexpr std::size_t small_block = 1 * mib;
inline constexpr std::size_t small_chunk = 2 * mib;

[[nodiscard]] inline void* pointer_to(std::uintptr_t address) {
    return reinterpret_cast<void*>(address); // NOLINT(performance-no-int-to-ptr): device addresses are only numbers
}

struct chunk;
struct pool_arena;

/// A piece of one chunk.
struct alignas(64) block {
    enum class state : std::uint8_t {
        free,
        withheld, ///< neither free nor the program's: being handed out, or freed and waiting for the GPU
        pointer,  ///< the program has it as a plain pointer
        buffer
    };

    std::uintptr_t address = 0;
    std::size_t size = 0;
    block* before = nullptr;
    block* after = nullptr;
    block* next = nullptr;  ///< in its bin if free, in the address table if the program's, else in a `block_list`
    block** link = nullptr; ///< the pointer to it in its bin or the table
    chunk* source = nullptr;
    std::uint16_t bin = 0;
    std::uint8_t first_bin = 0; ///< of its kind of chunk
    state is = state::withheld;
    bool labelled = false;
    std::uint8_t graphs = 0; ///< how many graphs own it
    std::uint8_t events = 0; ///< how many events must pass before it is reused

    [[nodiscard]] bool fills_chunk() const { return before == after; }
};

/// One allocation from the driver. It is in one heap at a time, and moves to another only when it is empty.
struct chunk {
    std::uintptr_t address = 0;
    std::size_t size = 0;
    pool_arena* owner = nullptr;
    block* first = nullptr;
    std::size_t index = 0; ///< in its heap's list

    [[nodiscard]] bool is_empty() const { return first->is == block::state::free && first->size == size; }
};

/// A constant-time coalescing heap (two-level segregated fit) over chunks whose memory it never touches.
/// The free blocks of small chunks have bins of their own.
class heap {
public:
    heap() : buckets_(std::size_t{1} << first_table_bits, &end_) { bins_.fill(&end_); }
    heap(const heap&) = delete;
    heap& operator=(const heap&) = delete;

    /// A free block close to `size`, from a small chunk if `size` is small and from a large one otherwise; or null.
    /// It can miss blocks within 1/16 of `size`.
    [[nodiscard]] block* quick_fit(std::size_t size) const {
        // Written to compile without branches, which random sizes would mispredict.
        const std::uint64_t large = std::uint64_t{size <= small_block} - 1;
        const std::size_t own = bin_of(size) + (small_bins & large);
        const std::size_t first = own + (bins_[own]->size < size ? 1 : 0);
        const std::size_t word = first / 64;
        const std::uint64_t here = filled_[word] & (~std::uint64_t{0} << first % 64);
        const std::uint64_t later = filled_words_ & (~std::uint64_t{1} << word) & (small_words | large);
        const std::uint64_t words = later | std::uint64_t{here != 0} << word;
        if (words == 0) return nullptr;
        const auto found = static_cast<std::size_t>(std::countr_zero(words));
        const std::uint64_t bits = here | (filled_[found] & (std::uint64_t{here != 0} - 1));
        return bins_[found * 64 + static_cast<std::size_t>(std::countr_zero(bits))];
    }

    /// A free block of at least `size` in a chunk of at most `largest_chunk`, from the lowest bin that has one.
    /// With `whole`, only an empty chunk will do.
    [[nodiscard, gnu::noinline]] block* best_fit(std::size_t size, std::size_t largest_chunk,
                                                 bool whole = false) const {
        const auto fits = [&](const block& each) {
            return each.size >= size && each.source->size <= largest_chunk && (!whole || each.fills_chunk());
        };
        block* found = size <= small_chunk ? search(bin_of(size), small_bins - 1, fits) : nullptr;
        if (found != nullptr || largest_chunk <= small_chunk) return found;
        const std::size_t last = bin_of(largest_chunk < largest_size ? largest_chunk : largest_size);
        return search(small_bins + bin_of(size), small_bins + last, fits);
    }
    /// An empty chunk within 1/16 of the largest, or null.
    [[nodiscard]] block* large_empty_chunk() const {
        for (std::size_t bin = empty_bytes_ > 0 ? bins_.size() : 0; bin-- > 0;)
            for (block* next = bins_[bin]; next != &end_; next = next->next)
                if (next->fills_chunk()) return next;
        return nullptr;
    }
    /// The size of all the empty chunks.
    [[nodiscard]] std::size_t empty_bytes() const { return empty_bytes_; }

    /// Withholds the first `size` bytes of a free block.
    block* take(block* found, std::size_t size) {
        prepare();
        unbin(found);
        empty_bytes_ -= found->size * std::size_t{found->fills_chunk()};
        found->is = block::state::withheld;
        if (found->size > size) rebin(split(found, size));
        return found;
    }

    /// Frees a withheld block. Gives the free block that it is now part of.
    block* free(block* freed) {
        if (block* before = freed->before; before->is == block::state::free) {
            unbin(before);
            absorb_next(freed = before);
        }
        if (freed->after->is == block::state::free) {
            unbin(freed->after);
            absorb_next(freed);
        }
        rebin(freed);
        empty_bytes_ += freed->size * std::size_t{freed->fills_chunk()};
        return freed;
    }

    /// After this, the next `split` or `take` allocates nothing.
    void prepare() {
        if (spare_ == nullptr || spare_->next == nullptr) [[unlikely]]
            add_spares();
    }
    /// Cuts a withheld block down to `size`, and gives the rest. Call `prepare` first.
    block* split(block* whole, std::size_t size) {
        block* rest = new_block(whole->address + size, whole->size - size, *whole->source);
        rest->first_bin = whole->first_bin;
        join(rest, whole->after);
        join(whole, rest);
        whole->size = size;
        return rest;
    }
    /// Joins two neighbours that are in no bin, and that no graph or event counts in the second.
    void absorb_next(block* kept) {
        block* absorbed = kept->after;
        kept->size += absorbed->size;
        join(kept, absorbed->after);
        recycle(absorbed);
    }

    /// Gives a withheld block to the program, so that `find` finds it.
    void publish(block* taken, block::state use) {
        taken->is = use;
        taken->labelled = false;
        push(buckets_[bucket_of(taken->address)], taken);
    }
    /// Takes a block back from the program, and withholds it.
    static void withdraw(block* used) {
        unlist(used);
        used->is = block::state::withheld;
    }
    /// The program's block that starts at `pointer`, or null.
    [[nodiscard]] block* find(const void* pointer) const {
        const auto address = reinterpret_cast<std::uintptr_t>(pointer);
        block* next = buckets_[bucket_of(address)];
        while (next != &end_ && next->address != address) next = next->next;
        return next != &end_ ? next : nullptr;
    }

    /// After this, the next `add` or `take` allocates nothing.
    void prepare_chunk() {
        prepare();
        if (chunks_.size() == chunks_.capacity()) chunks_.reserve(2 * chunks_.size() + 8);
    }
    /// Adds a chunk as one free block.
    void add(chunk& added) {
        prepare_chunk();
        added.index = chunks_.size();
        chunks_.push_back(&added);
        empty_bytes_ += added.size;
        added.first = new_block(added.address, added.size, added);
        added.first->first_bin = added.size <= small_chunk ? 0 : small_bins;
        added.first->before = added.first->after = &end_;
        rebin(added.first);
    }
    /// Removes a chunk that is one withheld block.
    void remove(chunk& removed) {
        (chunks_[removed.index] = chunks_.back())->index = removed.index;
        chunks_.pop_back();
        recycle(removed.first);
    }

    [[nodiscard]] const std::vector<chunk*>& chunks() const { return chunks_; }

    template <class Visit>
    void for_each_block(Visit visit) const {
        for (const chunk* each : chunks_)
            for (const block* next = each->first; next != &end_; next = next->after) visit(*next);
    }

private:
    static constexpr unsigned first_table_bits = 8;
    static constexpr std::uint8_t small_bins = 3 * 64;
    static constexpr std::uint64_t small_words = 0b111;
    static constexpr std::size_t bin_words = 3 + 11; ///< 16 bins for each doubling, up to `largest_size`

    [[nodiscard]] static std::size_t bin_of(std::size_t size) {
        const std::size_t units = size / block_alignment;
        const auto shift = static_cast<std::size_t>(59 - std::countl_zero(units | 16U));
        return shift * 16 + (units >> shift);
    }

    template <class Fits>
    [[nodiscard]] block* search(std::size_t bin, std::size_t last, Fits fits) const {
        constexpr int most_compared = 8; // a bin may hold thousands of blocks, all within 1/16 of each other
        for (; bin <= last; ++bin) {
            const std::uint64_t bits = filled_[bin / 64] >> bin % 64;
            bin += bits == 0 ? 63 - bin % 64 : static_cast<std::size_t>(std::countr_zero(bits));
            block* best = nullptr;
            int compared = 0;
            for (block* next = bins_[bin]; next != &end_ && compared < most_compared; next = next->next) {
                if (!fits(*next)) continue;
                if (best == nullptr || next->size < best->size) best = next;
                ++compared;
            }
            if (best != nullptr) return best;
        }
        return nullptr;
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
        const std::size_t bin = freed->first_bin + bin_of(freed->size);
        freed->is = block::state::free;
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

    block* new_block(std::uintptr_t address, std::size_t size, chunk& source) {
        block* made = spare_;
        spare_ = made->next;
        made->address = address;
        made->size = size;
        made->source = &source;
        return made;
    }
    void recycle(block* unused) {
        unused->next = spare_;
        spare_ = unused;
    }

    /// Doubles the blocks, and the address table with them, so that its chains stay short.
    [[gnu::noinline]] void add_spares() {
        std::vector<block*> buckets(2 * buckets_.size(), &end_);
        std::vector<block>& added = storage_.emplace_back(buckets_.size() / 8);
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

    block end_; ///< ends every list and borders every chunk, so that linking needs no test
    std::uint64_t filled_words_ = 0;
    std::array<std::uint64_t, bin_words> filled_{};
    std::size_t empty_bytes_ = 0;
    block* spare_ = nullptr;
    unsigned table_shift_ = 64 - first_table_bits;
    std::vector<block*> buckets_; ///< the program's blocks, by address
    std::array<block*, bin_words * 64> bins_{};
    std::vector<chunk*> chunks_;
    std::vector<std::vector<block>> storage_;
};

} // namespace AFFINITY_NAMESPACE::detail
